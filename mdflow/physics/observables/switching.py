"""The switching functions of coordination numbers, as Colvars and PLUMED define them."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mdflow.model import validators
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.model.terms import RationalFunction, StepFunction

_LARGEST_EXPONENT = 1000
_USUAL_N = 6
_FARTHEST = 1e18
"""A longer range is none: float32 could not hold its square."""
_MIN_FALL = 1e-30
"""Of the function up to `d_max`. Float32 must hold its inverse."""

_RADII = validators.some(validators.POSITIVE, least=1)
KEYS = {
    "function": validators.one_of("rational", "step"),
    "r0": validators.Validator(
        "a positive number, or a list of three",
        lambda value: _RADII.accepts(value) and len(_RADII.convert(value)) in (1, 3),
        lambda value: (_RADII.convert(value) * 3)[:3],
    ),
    "n": validators.integer(1, _LARGEST_EXPONENT),
    "m": validators.integer(1, 2 * _LARGEST_EXPONENT),
    "tolerance": validators.Validator(
        "a number from 0 to below 1", lambda value: validators.NOT_NEGATIVE.accepts(value) and value < 1, float
    ),
    "d0": validators.NOT_NEGATIVE,
    "d_max": validators.POSITIVE,
    "gradient": validators.SWITCH,
}


@dataclass(frozen=True)
class Switching:
    """The keys of the same names."""

    r0: list[float]
    function: str = "rational"
    n: int = _USUAL_N
    m: int = 2 * _USUAL_N
    tolerance: float = 0.0
    d0: float = 0.0
    d_max: float | None = None
    gradient: bool = False

    @classmethod
    def of(cls, keys: dict[str, Any]) -> "Switching":
        """From values of the kinds in `KEYS`. Refuses those that do not go together."""
        given = {key: value for key, value in keys.items() if key in KEYS}
        if given.get("function") == "step":
            if extra := [f"'{key}'" for key, value in given.items() if value and key not in ("function", "r0")]:
                raise InputError(f"the function step takes no {' or '.join(extra)}; the function rational does")
            return cls(**given)
        chosen = cls(**{"m": 2 * given.get("n", _USUAL_N)} | given)
        if chosen.n == chosen.m:
            raise InputError(f"'n' and 'm' are both {chosen.n}, so every pair would count 1 at any distance")
        if not chosen.round and (chosen.d0 or chosen.d_max):
            raise InputError(
                f"'{'d0' if chosen.d0 else 'd_max'}' needs one radius, and 'r0' has three; use 'tolerance'"
            )
        if chosen.d_max and chosen.d_max <= chosen.d0:
            raise InputError(f"'d_max' = {chosen.d_max:g} must be greater than 'd0' = {chosen.d0:g}")
        if chosen.d_max and chosen._odds_at(chosen.d_max) < _MIN_FALL:
            raise InputError(f"'d_max' = {chosen.d_max:g} is so far within 'r0' that the function is flat up to it")
        return chosen

    @property
    def settings(self) -> dict[str, Any]:
        """Those in effect, as a workflow would spell them."""
        used = asdict(self) | {"r0": self.radius if self.round else self.r0}
        kept = ("function", "r0") if self.function == "step" else used
        return {key: used[key] for key in kept if used[key] is not None}

    @property
    def radius(self) -> float:
        return max(self.r0)

    @property
    def round(self) -> bool:
        return min(self.r0) == self.radius

    @property
    def stretch(self) -> Reals | None:
        """Turns the ellipsoid of three radii into the sphere of the largest."""
        return None if self.round else np.diag(self.radius / np.array(self.r0))

    def form(self) -> tuple[StepFunction | RationalFunction, float]:
        """With its range, which may be infinite. `d_max` acts as a tolerance, and the shorter range holds."""
        if self.function == "step":
            return StepFunction(), self.radius
        rising, reach = self.n > self.m, math.inf
        offset, gain = self.tolerance / (1 - self.tolerance), 1 / (1 - self.tolerance)
        if self.tolerance and not rising:
            reach = self._distance_at(1 / offset)
        if self.d_max and self.d_max < reach:
            reach, inverse = self.d_max, 1 / self._odds_at(self.d_max)
            offset, gain = (-1 - inverse, -inverse) if rising else (inverse, 1 + inverse)
        common, smaller = math.gcd(self.n, self.m), min(self.n, self.m)
        exponents = common, smaller // common, abs(self.m - self.n) // common
        return RationalFunction(
            *exponents, rising, self.radius, self.d0, offset, gain
        ), reach if reach < _FARTHEST else math.inf

    def _odds(self, log_s: float) -> float:
        """(1 - f) / f, or f - 1 if n > m, which is C / A of `RationalFunction`. It rises with s."""
        smaller, difference = min(self.n, self.m), abs(self.m - self.n)
        with np.errstate(over="ignore"):
            return float(-np.expm1(difference * log_s) / np.expm1(-smaller * log_s)) if log_s else difference / smaller

    def _odds_at(self, r: float) -> float:
        return self._odds(math.log(r - self.d0) - math.log(self.radius))

    def _distance_at(self, odds: float) -> float:
        low, high = -100.0, 100.0
        for _ in range(64):
            middle = (low + high) / 2
            low, high = (middle, high) if self._odds(middle) < odds else (low, middle)
        return self.d0 + self.radius * math.exp(high)
