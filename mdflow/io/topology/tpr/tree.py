"""Parse the key-value trees in which GROMACS's newer modules keep their settings."""

from typing import TypeAlias

from mdflow.io.topology.tpr.stream import Stream, damage_error, require

Value: TypeAlias = "Tree | list[Value] | str | float"
Tree: TypeAlias = dict[str, Value]

_MAX_DEPTH = 32
"""The deepest nesting that is read. Real trees are four deep, and a damaged one must not exhaust the stack."""


def read_tree(stream: Stream, depth: int = 0) -> Tree:
    """Read a key-value tree as nested dictionaries."""
    return {stream.string(): _read_value(stream, depth + 1) for _ in range(stream.count())}


def _read_value(stream: Stream, depth: int) -> Value:
    require(depth <= _MAX_DEPTH, "the settings of its modules are nested too deeply")
    (tag,) = stream.read("b")
    match chr(tag) if tag < 128 else None:
        case "O":
            return read_tree(stream, depth)
        case "A":
            return [_read_value(stream, depth + 1) for _ in range(stream.count())]
        case "s":
            return stream.string()
        case "b":
            return stream.flag()
        case "c" | "u":
            return stream.read("b")[0]
        case "i" | "l" | "f" | "d" as layout:
            return stream.read(layout)[0]
    raise damage_error(f"a module's setting has the unknown type {tag}")
