"""The warnings in a store's root attributes: the list `warnings` of messages, and beside it `warning_codes`."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdflow.model.warnings import JobWarning, WarningCode

_CODES_BY_PHRASE: dict[str, WarningCode] = {
    "may differ from the engine's": "unmodelled-steps",
    "missing from the pressure": "frozen-atoms",
    "only the frames before it are used": "part-cut-short",
    "this part is left out": "part-cut-short",
    "with a repeated time are kept": "repeated-times",
    "selects no frame of replica": "empty-replica",
    "as [input] ignore asks": "bias-ignored",
    "in effect make no use of": "unused-keys",
    "are guessed from the names": "guessed-molecules",
    "the trajectory lacks parents of": "stripped-sites",
    "leaves gaps of up to": "stripped-gaps",
    "or other rigid waters in use": "no-rigid-water",
    "does not use PME": "ewald-without-pme",
    "grows with the distance": "rising-switch",
    "frames have no velocities": "estimated-pressure",
    "velocities go unused": "unused-velocities",
    "where the estimate": "unchecked-integrator",
    "such large bodies": "large-bodies",
    "has an absurd energy": "clash",
    "a sum overflowed": "overflow",
    "no step can meet": "unmet-constraints",
    "few digits for stiff bonds": "wide-vacuum",
    "running on the CPU": "gpu-unusable",
    "round differently": "mixed-devices",
}
"""The codes of the warnings that release 0.3.0 stored without one, each by a phrase of its message."""


def warning_attributes(warnings: Iterable[JobWarning]) -> dict[str, list[str]]:
    """Return the root attributes that hold these warnings."""
    warnings = list(warnings)
    return {
        "warnings": [warning.message for warning in warnings],
        "warning_codes": [warning.code for warning in warnings],
    }


def stored_warnings(attributes: Mapping[str, Any]) -> list[JobWarning]:
    """Return the warnings in a store's root attributes."""
    messages, codes = attributes["warnings"], attributes.get("warning_codes", [])
    # Release 0.3.0 may also have resumed a newer store, and added messages without codes.
    codes = [*codes, *map(_infer_code, messages[len(codes) :])]
    return [JobWarning(code, message) for code, message in zip(codes, messages, strict=True)]


def _infer_code(message: str) -> WarningCode:
    return next((code for phrase, code in _CODES_BY_PHRASE.items() if phrase in message), "unknown")
