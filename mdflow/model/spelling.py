"""Suggestions for misspelt names."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches

_MIN_SIMILARITY = 0.75


def intended_name(name: str, known: Iterable[str]) -> str | None:
    """Return the known name of which `name` is a misspelling or an abbreviation, or None.

    Names that merely look alike, such as `epsilon_r` and `epsilon_rf`, are different quantities. So the names are
    compared word by word, and numbers and short words must be the same.
    """
    words = _words(name)
    fitting = {
        candidate.lower(): candidate
        for candidate in known
        if "".join(words) == "".join(others := _words(candidate))
        or (len(words) == len(others) and all(map(_is_same_word, words, others)))
    }
    return next((fitting[near] for near in get_close_matches(name.lower(), fitting, n=1, cutoff=0)), None)


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", name.lower())


def _is_same_word(typed: str, known: str) -> bool:
    if typed.isdigit() or min(len(typed), len(known)) < 3:
        return typed == known
    is_close = SequenceMatcher(None, typed, known).ratio() >= _MIN_SIMILARITY
    return is_close or known.startswith(typed) or sorted(typed) == sorted(known)
