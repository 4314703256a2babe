"""The warnings in a store's root attributes: the list `warnings` of messages, and beside it `warning_codes`."""

from collections.abc import Iterable, Mapping
from typing import Any

from mdflow.model.warnings import JobWarning, WarningCode

_PHRASES_BEFORE_CODES: dict[str, WarningCode] = {
    "may differ from the engine's": "unmodelled-steps",
    "missing from the pressure": "frozen-atoms",
}
"""Release 0.3.0 stored no codes. These are the warnings of its stores that `mdflow compare` acts on."""


def warning_attributes(warnings: Iterable[JobWarning]) -> dict[str, list[str]]:
    """Return the root attributes that hold these warnings."""
    warnings = list(warnings)
    return {"warnings": [each.message for each in warnings], "warning_codes": [each.code for each in warnings]}


def stored_warnings(attributes: Mapping[str, Any]) -> list[JobWarning]:
    """Return the warnings in a store's root attributes."""
    messages = attributes["warnings"]
    codes = attributes.get("warning_codes") or map(_code_before_codes, messages)
    return [JobWarning(code, message) for code, message in zip(codes, messages, strict=True)]


def _code_before_codes(message: str) -> WarningCode:
    return next((code for phrase, code in _PHRASES_BEFORE_CODES.items() if phrase in message), "unknown")
