"""The switching functions of coordination numbers, as Colvars and PLUMED define them."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mdflow.model import validators
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.model.terms import RationalFunction, StepFunction

_MAX_EXPONENT = 1000
_DEFAULT_N = 6
_MAX_RANGE = 1e18
"""The range from which a switching function counts as endless, since float32 could not hold a much larger square."""
_MIN_FALL = 1e-30
"""The least by which the function must change up to `d_max`, since float32 must hold the inverse of that change."""

_RADII = validators.list_of(validators.POSITIVE, least=1)
KEYS = {
    "function": validators.one_of("rational", "step"),
    "r0": validators.Validator(
        "a positive number, or a list of three",
        lambda value: _RADII.accepts(value) and len(_RADII.convert(value)) in (1, 3),
        lambda value: (_RADII.convert(value) * 3)[:3],
    ),
    "n": validators.integer(1, _MAX_EXPONENT),
    "m": validators.integer(1, 2 * _MAX_EXPONENT),
    "tolerance": validators.Validator(
        "a number from 0 to below 1", lambda value: validators.NOT_NEGATIVE.accepts(value) and value < 1, float
    ),
    "d0": validators.NOT_NEGATIVE,
    "d_max": validators.POSITIVE,
    "gradient": validators.BOOLEAN,
}
"""The validator of each key that defines a switching function, in a workflow or in `kernels.coordination`."""


@dataclass(frozen=True)
class Switching:
    """A switching function's parameters, named as the workflow's keys. `r0` holds a radius for each of x, y and z.

    `RationalFunction` gives the formula.
    """

    r0: list[float]
    function: str = "rational"
    n: int = _DEFAULT_N
    m: int = 2 * _DEFAULT_N
    tolerance: float = 0.0
    d0: float = 0.0
    d_max: float | None = None
    gradient: bool = False

    @classmethod
    def of(cls, keys: dict[str, Any]) -> "Switching":
        """Build the function from values that `KEYS` has validated. Raise `InputError` if they do not go together."""
        given = {key: value for key, value in keys.items() if key in KEYS}
        if given.get("function") == "step":
            if extra := [f"'{key}'" for key, value in given.items() if value and key not in ("function", "r0")]:
                raise InputError(f"the function step takes no {' or '.join(extra)}; the function rational does")
            return cls(**given)
        switching = cls(**{"m": 2 * given.get("n", _DEFAULT_N)} | given)
        if switching.n == switching.m:
            raise InputError(f"'n' and 'm' are both {switching.n}, so every pair would count 1 at any distance")
        if not switching.isotropic and (switching.d0 or switching.d_max):
            raise InputError(
                f"'{'d0' if switching.d0 else 'd_max'}' needs one radius, and 'r0' has three; use 'tolerance'"
            )
        if switching.d_max and switching.d_max <= switching.d0:
            raise InputError(f"'d_max' = {switching.d_max:g} must be greater than 'd0' = {switching.d0:g}")
        if switching.d_max and switching._odds_at(switching.d_max) < _MIN_FALL:
            raise InputError(f"'d_max' = {switching.d_max:g} is so far within 'r0' that the function is flat up to it")
        return switching

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters that are in effect, as a workflow would spell them."""
        used = asdict(self) | {"r0": self.radius if self.isotropic else self.r0}
        kept = ("function", "r0") if self.function == "step" else used
        return {key: used[key] for key in kept if used[key] is not None}

    @property
    def radius(self) -> float:
        """The largest of the three radii."""
        return max(self.r0)

    @property
    def isotropic(self) -> bool:
        """Whether the three radii are equal."""
        return min(self.r0) == self.radius

    @property
    def stretch(self) -> Reals | None:
        """The matrix that stretches the ellipsoid of the radii into the sphere of the largest, or None if isotropic."""
        return None if self.isotropic else np.diag(self.radius / np.array(self.r0))

    def form(self) -> tuple[StepFunction | RationalFunction, float]:
        """Return the pair potential for a back end, and its range, which may be infinite.

        `d_max` acts as a tolerance. If both are given, the one with the shorter range applies.
        """
        if self.function == "step":
            return StepFunction(), self.radius
        rising = self.n > self.m
        reach = math.inf
        offset, gain = self.tolerance / (1 - self.tolerance), 1 / (1 - self.tolerance)
        if self.tolerance and not rising:
            reach = self._distance_at(1 / offset)
        if self.d_max and self.d_max < reach:
            reach, inverse = self.d_max, 1 / self._odds_at(self.d_max)
            offset, gain = (-1 - inverse, -inverse) if rising else (inverse, 1 + inverse)
        common, smaller = math.gcd(self.n, self.m), min(self.n, self.m)
        exponents = common, smaller // common, abs(self.m - self.n) // common
        potential = RationalFunction(*exponents, rising, self.radius, self.d0, offset, gain)
        return potential, reach if reach < _MAX_RANGE else math.inf

    def _odds(self, log_s: float) -> float:
        """Return (1 - f) / f, or f - 1 if n > m, at ln(s). This is C / A of `RationalFunction`, and rises with s."""
        smaller, difference = min(self.n, self.m), abs(self.m - self.n)
        with np.errstate(over="ignore"):
            return float(-np.expm1(difference * log_s) / np.expm1(-smaller * log_s)) if log_s else difference / smaller

    def _odds_at(self, r: float) -> float:
        return self._odds(math.log(r - self.d0) - math.log(self.radius))

    def _distance_at(self, odds: float) -> float:
        """Return the distance at which `_odds` has the given value, by bisection."""
        low, high = -100.0, 100.0
        for _ in range(64):
            middle = (low + high) / 2
            low, high = (middle, high) if self._odds(middle) < odds else (low, middle)
        return self.d0 + self.radius * math.exp(high)
