"""The removal of folders from the paths in a report. People share reports, and a path may name a user or a project."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import PurePath


def path_shortener(input_names: Iterable[str]) -> Callable[[str], str]:
    """Return a function that shortens the absolute paths of a store's inputs and workflow, wherever a text has them.

    An input keeps the relative name that the user gave it. Otherwise it keeps its file's name, and also its own folder
    if another input has the same name.
    """
    paths = {PurePath(name) for name in input_names}
    namesakes = Counter(path.name for path in paths)
    endings = set(namesakes)
    for path in paths:
        if not path.is_absolute():
            endings.add(str(path))
        elif namesakes[path.name] > 1:
            endings.add(f"{path.parent.name}/{path.name}")
    # Folders may have spaces in their names, so only a known ending tells where a path stops.
    ending = "|".join([*map(re.escape, endings), r"[^/]*\.toml"])
    folders = re.compile(rf"""(?<![^\s(\['"])/(?:\S.*?/)??(?=(?:{ending})(?![\w/]))""")
    return lambda text: folders.sub("", text)
