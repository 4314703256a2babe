"""The key-value trees in which GROMACS's newer modules keep their settings."""

from typing import TypeAlias

from mdflow.io.topology.tpr.stream import Stream, damaged, require

Value: TypeAlias = "Tree | list[Value] | str | float"
Tree: TypeAlias = dict[str, Value]

_DEPTH_LIMIT = 32
"""Real trees are four deep. The limit keeps a damaged one from exhausting the stack."""


def read_tree(stream: Stream, depth: int = 0) -> Tree:
    return {stream.string(): _value(stream, depth + 1) for _ in range(stream.count())}


def _value(stream: Stream, depth: int) -> Value:
    require(depth <= _DEPTH_LIMIT, "the settings of its modules are nested too deeply")
    (tag,) = stream.read("b")
    match chr(tag) if tag < 128 else None:
        case "O":
            return read_tree(stream, depth)
        case "A":
            return [_value(stream, depth + 1) for _ in range(stream.count())]
        case "s":
            return stream.string()
        case "b":
            return stream.flag()
        case "c" | "u":
            return stream.read("b")[0]
        case "i" | "l" | "f" | "d" as layout:
            return stream.read(layout)[0]
    raise damaged(f"a module's setting has the unknown type {tag}")
