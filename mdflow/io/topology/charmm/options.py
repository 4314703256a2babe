"""Resolve the options of the NONBONDED lines. They apply to the whole system, so the files must agree on them."""

from typing import NamedTuple

from mdflow.io.topology.charmm.parameters import Option, Parameters
from mdflow.io.topology.options import TopologyOptions
from mdflow.model.errors import InputError

_DEFAULTS: dict[str, float | str] = {"E14FAC": 1.0, "EPS": 1.0, "NBXMOD": 5.0, "dielectric": "CDIE", "mixing": "ARIT"}


class NonbondedOptions(NamedTuple):
    """The NONBONDED options that affect the energy."""

    coulomb14_scale: float
    epsilon_r: float
    geometric: bool
    """Whether radii mix by their geometric mean."""


def resolve_options(parameters: Parameters, given: TopologyOptions, named_exclusions: bool) -> NonbondedOptions:
    """Return the options in effect. A `coulomb14_scale` from the workflow replaces E14FAC."""
    coulomb14_scale = given.coulomb14_scale
    if given.geometric_radii is not None and coulomb14_scale is not None:  # NAMD's configuration gives every option.
        return NonbondedOptions(coulomb14_scale, 1.0, given.geometric_radii)
    for option in _occurrences(parameters, "NBXMOD"):
        # A negative NBXMOD drops the exclusions that the PSF names, and is otherwise the same.
        if option.value != 5 and (option.value != -5 or named_exclusions):
            raise _option_error("NBXMOD", [option], "and mdflow evaluates only NBXMOD 5")
    for option in _occurrences(parameters, "dielectric"):
        if option.value == "RDIE":
            raise _option_error(
                "dielectric", [option], "a distance-dependent dielectric, which mdflow does not evaluate"
            )
    for option in _occurrences(parameters, "EPS"):
        if not float(option.value) > 0:
            raise _option_error("EPS", [option], "and a dielectric constant must be positive")
        if option.value != 1 and option.location.path != parameters.run_options:
            raise _option_error("EPS", [option], "which CHARMM takes as a default and NAMD and OpenMM ignore")
    return NonbondedOptions(
        coulomb14_scale=float(_agreed_value(parameters, "E14FAC")) if coulomb14_scale is None else coulomb14_scale,
        epsilon_r=float(_agreed_value(parameters, "EPS")),
        geometric=_agreed_value(parameters, "mixing") == "GEOM",
    )


def _occurrences(parameters: Parameters, name: str) -> list[Option]:
    """Return the occurrences of an option that count.

    Those in `Parameters.run_options` override all others, except for E14FAC, which a workflow key overrides instead.
    """
    stated = parameters.options.get(name, [])
    from_run = [option for option in stated if option.location.path == parameters.run_options]
    return from_run if from_run and name != "E14FAC" else stated


def _agreed_value(parameters: Parameters, name: str) -> float | str:
    """Return the value on which all occurrences of an option agree, or its default if there are none."""
    if not (stated := _occurrences(parameters, name)):
        return _DEFAULTS[name]
    first = stated[0]
    for other in stated:
        if other.value != first.value:
            raise _option_error(name, [first, other], "but one value holds for the whole system")
    if first.value != _DEFAULTS[name] and all(option.location.condition for option in stated):
        raise _option_error(name, [first], f"which the command on {first.location.condition} may skip")
    return first.value


def _option_error(name: str, options: list[Option], cause: str) -> InputError:
    def written(value: float | str) -> str:
        return value if isinstance(value, str) else f"{name} {value:g}"

    quoted = " and ".join(f"{written(option.value)} on {option.location}" for option in options)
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
    return InputError(f"its parameters state {quoted}, {cause}; {remedy}")
