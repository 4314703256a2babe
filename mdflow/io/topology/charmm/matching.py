"""Choose the parameters for a term's atom types, and refuse where the files or the engines leave the choice open."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from mdflow.io.topology.charmm.lines import Definition, Line, Types, canonical_key
from mdflow.io.topology.charmm.parameters import Parameters
from mdflow.model.errors import InputError

_WILDCARD_ORDER: dict[str, list[tuple[int, ...]]] = {
    "dihedral": [(0, 3)],
    "improper": [(1, 2), (0,), (0, 3), (0, 1)],
}
"""The positions at which the wildcard X may stand, from the best match to the worst.

The order is that of "The Format of Parameter Files" in CHARMM's io.doc.
"""
_ANY_WILDCARDS = [places for count in (1, 2, 3) for places in combinations(range(4), count)]
_NBFIX_WILDCARDS = {"*": ".*", "%": ".", "#": r"\d*", "+": r"\d"}
_REMEDY = "state the run's own in a further file, listed after these in 'parameter_files'"


def find_parameters(parameters: Parameters, section: str, types: Types) -> list[list[float]] | None:
    """Return the numbers of each line that applies to a term with these atom types, or None if no line does.

    Only a dihedral may have several lines.
    """
    table = parameters.tables[section]
    # CHARMM cannot run without a term's parameters, so a line that it may skip is in doubt only if another would serve.
    chosen: list[Line] = []
    for keys in _matching_keys(parameters, section, types):
        entries = [_effective_lines(section, key, table[key]) for key in keys]
        for other in entries[1:]:
            if _sorted_numbers(other) != _sorted_numbers(entries[0]):
                raise InputError(
                    f"uses the {section} {' '.join(types)}, which the wildcards on {entries[0][0].location} and "
                    f"{other[0].location} both match, and engines differ on which applies; {_REMEDY}, without wildcards"
                )
        if chosen and _sorted_numbers(chosen) != _sorted_numbers(entries[0]):
            raise _conditional_error(section, types, chosen[0])
        chosen = chosen or entries[0]
        if not all(_may_be_skipped(table[key]) for key in keys):
            break
    return [line.numbers for line in chosen] or None


def find_nbfixes(parameters: Parameters, names: Sequence[str]) -> dict[Types, list[float]]:
    """Return the numbers of the NBFIX lines for pairs of the named atom types."""
    fixes, used = {}, set(names)
    for key, definitions in parameters.tables["nbfix"].items():
        if used.issuperset(key):
            (line,) = _effective_lines("nbfix", key, definitions)
            if _may_be_skipped(definitions):
                raise _conditional_error("nbfix", key, line)
            fixes[key] = line.numbers
        elif all(name in used or _is_wildcard_for(name, used, parameters) for name in key):
            raise InputError(
                f"has atom types that match the NBFIX {' '.join(key)} on {definitions[-1][0].location}, and mdflow "
                "does not expand its wildcards; replace that line by one for each pair of types"
            )
    return fixes


def _is_wildcard_for(name: str, used: set[str], parameters: Parameters) -> bool:
    """Return whether a name in an NBFIX line is a wildcard that matches one of the `used` types."""
    if (name,) in parameters.tables["nonbonded"] or (name != "X" and _NBFIX_WILDCARDS.keys().isdisjoint(name)):
        return False
    pattern = "".join(_NBFIX_WILDCARDS.get(letter, re.escape(letter)) for letter in name)
    return name == "X" or any(re.fullmatch(pattern, other) for other in used)


def _matching_keys(parameters: Parameters, section: str, types: Types) -> Iterator[list[Types]]:
    """Yield lists of the keys that match these types, best first. Engines disagree on the order within one list."""
    table = parameters.tables[section]
    if canonical_key(types) in table:
        yield [canonical_key(types)]
    if section not in _WILDCARD_ORDER:
        return

    def keys_with(places: tuple[int, ...]) -> set[Types]:
        masked = (tuple("X" if i in places else name for i, name in enumerate(row)) for row in (types, types[::-1]))
        return {key for key in map(canonical_key, masked) if key in table}

    ordered = [keys_with(places) for places in _WILDCARD_ORDER[section]]
    # The manual does not rank other wildcards, which CHARMM takes only under FLEX. A line with fewer X wins.
    others = {key for places in _ANY_WILDCARDS for key in keys_with(places)}.difference(*ordered)
    for keys in filter(None, ordered):
        count = min(keys).count("X")
        yield sorted(keys | {key for key in others if key.count("X") <= count})
    for count in sorted({key.count("X") for key in others}):
        yield sorted(key for key in others if key.count("X") == count)


def _effective_lines(section: str, key: Types, definitions: Sequence[Definition]) -> list[Line]:
    """Return the lines that apply once every definition of these types has been read.

    Raise `InputError` if the result depends on a definition that CHARMM may have skipped.
    """
    certain = [lines for lines in definitions if not lines[0].location.condition]
    resolve = _dihedral_terms if section == "dihedral" else lambda _, read: list(read[-1])
    lines = resolve(key, certain or definitions[:1])
    for optional in (lines for lines in definitions if lines[0].location.condition):
        read = [other for other in definitions if other is optional or not other[0].location.condition]
        if _sorted_numbers(resolve(key, read)) != _sorted_numbers(lines):
            raise _conditional_error(section, key, optional[0])
    if section == "nonbonded" and max(lines[0].numbers[1::3]) > 0:
        raise InputError(
            f"uses the type {key[0]}, whose well depth on {lines[0].location} is positive. CHARMM takes that for the "
            f"Slater-Kirkwood formula, which mdflow does not evaluate; {_REMEDY}, with a negative well depth"
        )
    return lines


def _dihedral_terms(key: Types, definitions: Sequence[Definition]) -> list[Line]:
    """Return a line for each multiplicity, or raise `InputError` where engines would disagree on the result.

    NAMD and OpenMM replace the term of the same multiplicity, and keep the others. CHARMM under FLEX replaces the last
    term, whatever its multiplicity. Without FLEX it adds up adjoining lines, even of the same multiplicity.
    """
    terms: dict[float, Line] = {}
    conflict = ""
    for lines in definitions:
        new = {line.numbers[1]: line for line in lines}
        not_redefined = [line for n, line in terms.items() if n not in new and line.numbers[0]]
        repeats = all(line.numbers in _sorted_numbers(list(terms.values())) for line in lines)
        if not not_redefined:
            conflict = ""
        elif not repeats and list(new) != list(terms)[-1:]:
            conflict = (
                f"{lines[0].location} defines it again without the multiplicity "
                f"{not_redefined[0].numbers[1]:g} of {not_redefined[0].location}"
            )
        for line in lines:
            if line.numbers != (last := new[line.numbers[1]]).numbers:
                conflict = (
                    f"lines {line.location.number} and {last.location.number} of {line.location.path} both give it the "
                    f"multiplicity {line.numbers[1]:g}, with different values"
                )
        terms |= new
    remedy = f"{_REMEDY}, with a line for each multiplicity and a force constant of 0 for any that the run lacked"
    if conflict:
        raise InputError(f"uses the dihedral {' '.join(key)}, and {conflict}. Engines differ on what applies; {remedy}")
    if 0 in list(terms)[1:] and terms[0].numbers[0]:
        raise InputError(
            f"uses the dihedral {' '.join(key)}, and {terms[0].location} gives it the multiplicity 0 after others, "
            f"which is a constant in CHARMM and a harmonic term in NAMD; to leave it out, {remedy}"
        )
    return list(terms.values())


def _may_be_skipped(definitions: Sequence[Definition]) -> bool:
    return all(lines[0].location.condition for lines in definitions)


def _sorted_numbers(lines: Sequence[Line]) -> list[list[float]]:
    return sorted(line.numbers for line in lines)


def _conditional_error(section: str, types: Types, line: Line) -> InputError:
    return InputError(
        f"uses the {section} {' '.join(types)}, which {line.location} changes unless the command on "
        f"{line.location.condition} skips it, and mdflow does not run a stream file's commands; {_REMEDY}, or list a "
        "copy of the file with only the blocks that the run read"
    )
