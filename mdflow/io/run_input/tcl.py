"""Read the keywords of a NAMD configuration, which is a Tcl script, without running it.

Plain `set` variables, `source`, and `if` with a literal 0 or 1 are followed. A keyword that depends on any other Tcl is
recorded as `Unknown`, so that it is refused only if its value is needed.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mdflow.io.topology.text import open_text
from mdflow.model.errors import InputError
from mdflow.model.paths import absolute_path

_MAX_DEPTH = 30
_MAX_CHARACTERS = 1 << 22
"""The most text that is parsed, counting every sourced file and every nested block."""
_MAX_VALUE = 1 << 12
"""The length of the longest value that is kept, since each `set` could double a variable's length."""
_BLOCK_COMMANDS = {"if", "for", "foreach", "while", "switch", "proc", "catch", "try", "namespace", "uplevel", "time"}
_ASSIGNING_COMMANDS = {"incr", "append", "lappend", "lassign", "lset", "unset", "gets", "scan", "regexp", "regsub"}
_ASSIGNING_COMMANDS |= {"foreach", "catch", "upvar", "variable"}
_LITERAL_CONDITIONS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_GAP = re.compile(r"(?:[ \t\r\f\v]|\\\n)*")
_COMMENT = re.compile(r"(?:\\(?s:.)|.)*")
_VARIABLE = re.compile(r"\\(.)|\$\{([^}]*)\}|\$(?:::)?(\w+(?:\([^)]*\))?)|(\[)", re.DOTALL)
_NESTED_ASSIGNMENT = re.compile(r"\[\s*(?:set|incr|append)\s+(\w+)")
_CLOSERS = {"{": "}", "[": "]", '"': '"'}


class Unknown(NamedTuple):
    """A value that only running the script would give."""

    cause: str
    """What the value depends on, worded to follow "depends on"."""


Value: TypeAlias = str | Unknown


class _Word(NamedTuple):
    """A word of a command, without the braces or quotes around it."""

    text: str
    braced: bool
    line: int


class Configuration:
    """The keywords of a configuration file and of the files that it sources."""

    def __init__(self, path: Path) -> None:
        self.keywords: dict[str, list[Value]] = {}
        """Every value of each keyword, in order. The keywords are in lower case."""
        self.sourced: list[Path] = []
        self._folder = path.parent
        self._variables: dict[str, Value] = {}
        self._characters_left = _MAX_CHARACTERS
        self._has_exited = False
        self._read_file(path, 0, None)

    def _read_file(self, path: Path, depth: int, doubt: Unknown | None) -> None:
        with open_text(path, "a NAMD configuration") as file:
            text = file.read(_MAX_CHARACTERS + 1)
        self._read_block(_Word(text, True, 1), path, depth, doubt)

    def _read_block(self, block: _Word, path: Path, depth: int, doubt: Unknown | None) -> None:
        """Read a block of commands. With a `doubt`, it is not known whether or how often they run."""
        self._characters_left -= len(block.text)
        if depth > _MAX_DEPTH or self._characters_left < 0:
            raise InputError("is too long or too deeply nested, or sources itself")
        for words in _split_commands(block):
            if self._has_exited:
                return
            self._read_command(words, path, depth + 1, doubt)

    def _read_command(self, words: list[_Word], path: Path, depth: int, doubt: Unknown | None) -> None:
        first, *arguments = words
        place = f"on line {first.line} of {path.name}"
        name = self._substitute(first, place)
        own_doubt = doubt or Unknown(f"the Tcl command '{first.text[:60]}' {place}")
        for word in (word for word in words if not word.braced):
            self._variables |= dict.fromkeys(_NESTED_ASSIGNMENT.findall(word.text), own_doubt)
        if name == "if" and (branches := _literal_branch(arguments)) is not None:
            for branch in branches:
                self._read_block(branch, path, depth, doubt)
        elif isinstance(name, Unknown):
            if not doubt:  # Within a block, this is mostly a condition such as {$step < 10}.
                raise _command_error(name)
        elif name == "eval" and arguments:
            if isinstance(start := self._substitute(arguments[0], place), Unknown):
                raise _command_error(start)
            text = " ".join([start, *(word.text for word in arguments[1:])])
            self._read_block(first._replace(text=text), path, depth, own_doubt)
        elif name in _BLOCK_COMMANDS or name in _ASSIGNING_COMMANDS:
            self._read_control(name, arguments, path, depth, own_doubt)
        elif name == "set" and len(arguments) > 1:
            self._variables[arguments[0].text.removeprefix("::")] = doubt or self._substitute(arguments[1], place)
        elif name == "source" and arguments:
            self._source(self._substitute(arguments[-1], place), place, depth, doubt)
        elif name == "exit":
            self._has_exited = not doubt
        else:
            self._record_keyword(name, arguments, place, doubt)

    def _read_control(self, name: str, arguments: list[_Word], path: Path, depth: int, doubt: Unknown) -> None:
        """Mark as unknown whatever a loop, a condition or another command of Tcl's may assign."""
        if name in _ASSIGNING_COMMANDS:
            names = (variable for word in arguments for variable in word.text.split() if variable.isidentifier())
            self._variables |= dict.fromkeys(names, doubt)
        if name in _BLOCK_COMMANDS:
            for block in (word for word in arguments if word.braced):
                self._read_block(block, path, depth, doubt)
                if name == "switch":
                    for case in (word for words in _split_commands(block) for word in words if word.braced):
                        self._read_block(case, path, depth, doubt)

    def _source(self, name: Value, place: str, depth: int, doubt: Unknown | None) -> None:
        if isinstance(name, Unknown):
            raise InputError(f"sources a file whose name depends on {name.cause}, and mdflow runs no Tcl")
        path = absolute_path(name, self._folder)
        if not path.is_file():
            raise InputError(f"sources {path} {place}, which is missing and could set any keyword")
        self.sourced.append(path)
        if path.stat().st_size:
            self._read_file(path, depth, doubt)

    def _record_keyword(self, name: str, arguments: list[_Word], place: str, doubt: Unknown | None) -> None:
        """Record a keyword's value. NAMD allows an equals sign before it and a comment after it."""
        name, _, attached = name.partition("=")
        values = [attached, *(self._substitute(word, place) for word in arguments)]
        text = " ".join(value for value in values if isinstance(value, str)).strip().removeprefix("=").strip()
        unknown = next((value for value in values if isinstance(value, Unknown)), doubt)
        self.keywords.setdefault(name.lower(), []).append(unknown or text)

    def _substitute(self, word: _Word, place: str) -> Value:
        """Return a word with its variables replaced by their values."""
        if word.braced:
            return word.text
        text, end = "", 0
        for match in _VARIABLE.finditer(word.text):
            escaped, name = match[1], match[2] or match[3]
            if match[4]:
                return Unknown(f"the Tcl in '{word.text[:60]}' {place}")
            value = escaped or self._variables.get(name, Unknown(f"${name} {place}, which no plain 'set' defines"))
            if isinstance(value, Unknown):
                return value
            text, end = text + word.text[end : match.start()] + value, match.end()
            if len(text) > _MAX_VALUE:
                return Unknown(f"a value of more than {_MAX_VALUE:,} characters {place}")
        return text + word.text[end:]


def _command_error(name: Unknown) -> InputError:
    return InputError(f"has a command that depends on {name.cause}, and mdflow runs no Tcl")


def _literal_branch(arguments: list[_Word]) -> list[_Word] | None:
    """Return the block that an `if` runs, if any, in a list. Return None if its conditions are not literal."""
    words = iter(word for word in arguments if word.braced or word.text not in ("then", "else", "elseif"))
    for condition in words:
        if (block := next(words, None)) is None:
            return [condition]  # This last word is the block of the `else`.
        if (holds := _LITERAL_CONDITIONS.get(condition.text.strip().lower())) is not False:
            return [block] if holds else None
    return []


def _split_commands(block: _Word) -> Iterator[list[_Word]]:
    """Yield the words of each command in a block, without comments."""
    text, line = block.text + "\n", block.line
    words: list[_Word] = []
    start = 0
    while start < len(text):
        end = start + 1
        if gap := _GAP.match(text, start)[0]:  # type: ignore[index]
            end = start + len(gap)
        elif text[start] in "\n;":
            if words:
                yield words
            words = []
        elif text[start] == "#":
            # After a keyword, only NAMD takes this for a comment. Tcl still starts a new command at a semicolon.
            comment = _COMMENT.match(text, start)[0]  # type: ignore[index]
            end = start + len(comment.partition(";")[0] if words else comment)
        else:
            end = _word_end(text, start, line)
            enclosed = text[start] in '{"'
            words.append(_Word(text[start + enclosed : end - enclosed], text[start] == "{", line))
        line += text.count("\n", start, end)
        start = end
    if words:
        yield words


def _word_end(text: str, start: int, line: int) -> int:
    """Return where the word that begins at `start` ends. Braces, quotes and brackets may hold spaces."""
    enclosed = text[start] in '{"'
    closers = [_CLOSERS[text[start]]] if enclosed else []
    position = start + enclosed
    while position < len(text):
        character = text[position]
        if not closers and (enclosed or character in " \t\r\f\v\n;" or text.startswith("\\\n", position)):
            return position
        if character == "\\":
            position += 1
        elif closers and character == closers[-1]:
            closers.pop()
        elif character in {"}": "{", "]": '[{"'}.get(closers[-1] if closers else "", "["):
            closers.append(_CLOSERS[character])
        position += 1
    raise InputError(f"has a brace, bracket or quote on line {line} that is never closed")
