"""The warnings in a store's root attributes: the list `warnings` of messages, and beside it `warning_codes`."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdflow.model.warnings import JobWarning, WarningCode

_CODES_BY_PHRASE: dict[str, WarningCode] = {
    "may differ from the engine's": "unmodelled-steps",
    "missing from the pressure": "frozen-atoms",
}
"""The phrases that identify the warnings on which `mdflow compare` acts, in stores of 0.3.0, which have no codes."""


def warning_attributes(warnings: Iterable[JobWarning]) -> dict[str, list[str]]:
    """Return the root attributes that hold these warnings."""
    warnings = list(warnings)
    return {
        "warnings": [warning.message for warning in warnings],
        "warning_codes": [warning.code for warning in warnings],
    }


def stored_warnings(attributes: Mapping[str, Any]) -> list[JobWarning]:
    """Return the warnings in a store's root attributes."""
    messages = attributes["warnings"]
    codes = attributes.get("warning_codes") or map(_infer_code, messages)
    return [JobWarning(code, message) for code, message in zip(codes, messages, strict=True)]


def _infer_code(message: str) -> WarningCode:
    return next((code for phrase, code in _CODES_BY_PHRASE.items() if phrase in message), "unknown")
