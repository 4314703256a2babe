"""Evaluate the energy expression of a custom force on arrays. Python only parses the text, and none of it is run."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "step": lambda x: np.where(x < 0, 0.0, 1.0),
    "select": lambda x, chosen, otherwise: np.where(x != 0, chosen, otherwise),
    "sqrt": lambda x: np.sqrt(x),
    "min": lambda x, y: np.minimum(x, y),
    "max": lambda x, y: np.maximum(x, y),
}
_MAX_LENGTH = 4000
"""The most characters in an expression. CHARMM-GUI's longest has about 600."""


class UnknownExpression(Exception):
    """The error for an expression with a name, a function or a syntax that `Expression` does not know."""


class Expression:
    """An expression in OpenMM's syntax: a formula, followed by definitions such as `;r2=r^2`."""

    def __init__(self, text: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise UnknownExpression
        formula, *definitions = filter(None, text.replace("^", "**").split(";"))
        try:
            named = dict(definition.split("=") for definition in definitions) | {"": formula}
            self._trees = {name: ast.parse(part, mode="eval").body for name, part in named.items()}
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise UnknownExpression from None

    @np.errstate(all="ignore")
    def evaluate(self, known: Mapping[str, Any], name: str = "") -> Any:
        """Return the value of the formula, or of one name. `known` has the variables and any tabulated functions."""
        try:
            return self._look_up(name, {**_FUNCTIONS, **known})
        except (LookupError, TypeError, OverflowError, RecursionError):
            raise UnknownExpression from None

    def _look_up(self, name: str, values: dict[str, Any]) -> Any:
        if name not in values:
            values[name] = self._value(self._trees[name], values)
        return values[name]

    def _value(self, node: ast.expr, values: dict[str, Any]) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name(name):
                return self._look_up(name, values)
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)](self._value(operand, values))
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](self._value(left, values), self._value(right, values))
            case ast.Call(ast.Name(name), arguments, []):
                return values[name](*(self._value(argument, values) for argument in arguments))
        raise UnknownExpression
