"""Settle the options of the NONBONDED lines. They hold for the whole system, so the files must agree on them."""

from typing import NamedTuple

from mdflow.io.topology.charmm.parameters import Option, Parameters
from mdflow.model.errors import InputError

_DEFAULTS: dict[str, float | str] = {"E14FAC": 1.0, "EPS": 1.0, "NBXMOD": 5.0, "dielectric": "CDIE", "mixing": "ARIT"}


class Options(NamedTuple):
    coulomb14_scale: float
    epsilon_r: float
    geometric: bool
    """Whether radii mix by their geometric mean."""


def settle_options(parameters: Parameters, coulomb14_scale: float | None, named_exclusions: bool) -> Options:
    """Return the options in effect. A `coulomb14_scale` from the workflow replaces E14FAC."""
    for option in _stated(parameters, "NBXMOD"):
        # A negative NBXMOD drops the exclusions that the PSF names, and is otherwise the same.
        if option.value != 5 and (option.value != -5 or named_exclusions):
            raise _refusal("NBXMOD", [option], "and mdflow evaluates only NBXMOD 5")
    for option in _stated(parameters, "dielectric"):
        if option.value == "RDIE":
            raise _refusal("dielectric", [option], "a distance-dependent dielectric, which mdflow does not evaluate")
    for option in _stated(parameters, "EPS"):
        if not float(option.value) > 0:
            raise _refusal("EPS", [option], "and a dielectric constant must be positive")
        if option.value != 1 and option.place.path != parameters.run_options:
            raise _refusal("EPS", [option], "which CHARMM takes as a default and NAMD and OpenMM ignore")
    return Options(
        coulomb14_scale=float(_agreed(parameters, "E14FAC")) if coulomb14_scale is None else coulomb14_scale,
        epsilon_r=float(_agreed(parameters, "EPS")),
        geometric=_agreed(parameters, "mixing") == "GEOM",
    )


def _stated(parameters: Parameters, name: str) -> list[Option]:
    """Return the statements that count: those in the run's own file if it has any, but for E14FAC, which has a key."""
    stated = parameters.options.get(name, [])
    own = [option for option in stated if option.place.path == parameters.run_options]
    return own if own and name != "E14FAC" else stated


def _agreed(parameters: Parameters, name: str) -> float | str:
    if not (stated := _stated(parameters, name)):
        return _DEFAULTS[name]
    first = stated[0]
    for other in stated:
        if other.value != first.value:
            raise _refusal(name, [first, other], "but one value holds for the whole system")
    if first.value != _DEFAULTS[name] and all(option.place.condition for option in stated):
        raise _refusal(name, [first], f"which the command on line {first.place.condition} may skip")
    return first.value


def _refusal(name: str, options: list[Option], cause: str) -> InputError:
    def written(value: float | str) -> str:
        return value if isinstance(value, str) else f"{name} {value:g}"

    found = " and ".join(f"{written(option.value)} on {option.place}" for option in options)
    if name == "E14FAC":
        remedy = (
            "give the run's own (NAMD's 1-4scaling) as 'nonbonded.coulomb14_scale': "
            f"--set nonbonded.coulomb14_scale={options[0].value:g}"
        )
    else:
        remedy = (
            "if the run set its own, end 'parameter_files' with a file that holds only that, such as the line "
            f"'NONBONDED {written(_DEFAULTS[name])}'"
        )
    return InputError(f"its parameters state {found}, {cause}; {remedy}")
