"""The names of the files that a store has beside its arrays' values."""

import uuid

from mdflow.store.schema import DONE

METADATA = "zarr.json"
"""The file in which Zarr describes a group or an array. That of the root describes all the arrays too."""
GENERATION = f"{DONE.name}/generation"
"""The file of a random word, which changes whenever results that a reader may have seen are replaced."""
RECORDS = f"{DONE.name}/records"
"""The folder of the chunks' records, which say from which frames the results come."""
DRAFT = ".mdflow-draft"
"""The folder inside a store in which its replacement is written. It is a whole store itself."""
OBSOLETE = f"{DRAFT}/.obsolete"
"""The file that exists while the draft takes the store's place. It lists the old files that have still to go."""


def new_generation() -> bytes:
    """Return a new content for the file `GENERATION`."""
    return uuid.uuid4().hex.encode()
