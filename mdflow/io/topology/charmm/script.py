"""Find the parts of a stream file that CHARMM may skip. Its conditions depend on the run, so none is evaluated."""

_COMMANDS = ("READ", "OPEN", "STRE", "GOTO", "RETU", "STOP")


class Script:
    """A tracker of the IF, GOTO, LABEL and RETURN commands of one file."""

    def __init__(self) -> None:
        self._open_ifs: list[int] = []
        self._pending_gotos: dict[str, int] = {}
        self._labels: set[str] = set()
        self._exit_line = self._inline_if = 0

    @property
    def condition(self) -> int:
        """The line number of a command that may skip the current line, or 0 if there is none."""
        return max(self._exit_line, self._inline_if, *self._open_ifs, *self._pending_gotos.values())

    def parse_line(self, number: int, words: list[str]) -> list[str]:
        """Track a line's control flow, and return its command without any IF before it."""
        if words[0] == "IF" and words[-1] == "THEN":
            self._open_ifs.append(number)
        elif words[0] == "ENDIF":
            del self._open_ifs[-1:]
        elif words[0][:4] == "LABE" and len(words) > 1:
            self._labels.add(words[1])
            self._pending_gotos.pop(words[1], None)
        elif words[0] == "IF" and (start := _command_after_if(words)):
            self._inline_if = number if words[start][:4] in ("READ", "STRE") else 0
            words = words[start:]

        if words[0] == "GOTO" and words[-1] not in self._labels:
            self._pending_gotos.setdefault(words[-1], number)
        elif words[0][:4] in ("RETU", "STOP"):
            self._exit_line = self._exit_line or number
        return words

    def end_block(self) -> None:
        """Note the end of a block or of a file that is read, which ends the effect of an IF on its READ or STREAM."""
        self._inline_if = 0


def _command_after_if(words: list[str]) -> int:
    """Return where the command starts in `IF a op b [THEN] command`, or 0 if it has no bearing on the parameters."""
    start = 0
    while words[start : start + 1] == ["IF"]:
        start += 5 if words[start + 4 : start + 5] == ["THEN"] else 4
    return start if start < len(words) and words[start][:4] in _COMMANDS else 0
