"""Find the parts of a stream file that CHARMM may skip. Its conditions depend on the run, so none is evaluated."""

_COMMANDS = ("READ", "OPEN", "STRE", "GOTO", "RETU", "STOP")


class Script:
    """A script follows the IF, GOTO, LABEL and RETURN commands of one file."""

    def __init__(self) -> None:
        self._blocks: list[int] = []
        self._jumps: dict[str, int] = {}
        self._labels: set[str] = set()
        self._exit = self._inline = 0

    @property
    def condition(self) -> int:
        """This is the line of a command that may skip what is being read, or 0."""
        return max(self._exit, self._inline, *self._blocks, *self._jumps.values())

    def take(self, number: int, words: list[str]) -> list[str]:
        """Follow a line, and return its command without any IF before it."""
        if words[0] == "IF" and words[-1] == "THEN":
            self._blocks.append(number)
        elif words[0] == "ENDIF":
            del self._blocks[-1:]
        elif words[0][:4] == "LABE" and len(words) > 1:
            self._labels.add(words[1])
            self._jumps.pop(words[1], None)
        elif words[0] == "IF" and (start := _command_after_if(words)):
            words, self._inline = words[start:], number if words[start] == "READ" else 0

        if words[0] == "GOTO" and words[-1] not in self._labels:
            self._jumps.setdefault(words[-1], number)
        elif words[0][:4] in ("RETU", "STOP"):
            self._exit = self._exit or number
        return words

    def end_block(self) -> None:
        """The END of a block also ends the reach of an IF on its READ line."""
        self._inline = 0


def _command_after_if(words: list[str]) -> int:
    """Return where the command starts in `IF a op b [THEN] command`, or 0 if it has no bearing on the parameters."""
    start = 0
    while words[start : start + 1] == ["IF"]:
        start += 5 if words[start + 4 : start + 5] == ["THEN"] else 4
    return start if start < len(words) and words[start][:4] in _COMMANDS else 0
