"""A store as it was when it was opened: its arrays, which of its frames are done, and which files are damaged."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import zarr

from mdflow.model.arrays import Bools
from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.encoding import FileLayout, checksum_matches
from mdflow.store.files import DRAFT, METADATA
from mdflow.store.guarded import REPAIR_ADVICE, GuardedStore, reading_store
from mdflow.store.location import StoreLocation, map_in_threads
from mdflow.store.schema import DONE, FORMAT_VERSION, MORE_TO_COME, blocks_of


class Snapshot:
    """An open store. A run may add frames to it meanwhile, which this does not show.

    Opening raises `InputError` unless the location holds a whole store that this release can read.
    """

    def __init__(self, location: StoreLocation) -> None:
        self.location = location
        self.files = GuardedStore(location)
        self.group = _open_group(self.files)
        self.attributes: dict[str, Any] = dict(self.group.attrs)
        self.version: int = self.attributes["format_version"]
        self.arrays: dict[str, Any] = dict(self.group.arrays())
        """The variables, the coordinates and any arrays that the user has added."""
        shapes = self.attributes["shapes"]
        # xarray copies the root attributes to any subset that a user saves, so they alone do not prove a whole store.
        if any(name not in self.arrays or list(self.arrays[name].shape) != shapes[name] for name in shapes):
            raise InputError(f"{location}: is not an mdflow store but a part of one, which xarray.open_zarr opens")
        self.variables = {name: self.arrays[name] for name in shapes}
        layouts = {name: FileLayout(array) for name, array in self.arrays.items()}
        self.layouts = {name: each for name, each in layouts.items() if each.has_checksums or name in self.variables}
        """The arrays that have all their files. A user's arrays, and coordinates of version 1, may lack some."""
        self.chunk_frames: int = self.arrays[DONE.name].chunks[0]
        self.blocks = blocks_of(self.attributes["settings"], self.attributes.get("continuity", {}))
        self.means = {name for name, array in self.variables.items() if array.metadata.dimension_names[0] == "block"}
        """The variables that hold means over `blocks`."""
        self.damaged: set[str] = set()
        """The arrays in which `find_damage` has found a file to be missing or damaged."""
        # A copy that xarray has saved has no generation, and no file for flags that are all false.
        is_copy = self.files.generation is None
        self._checked = {
            name: layout
            for name, layout in self.layouts.items()
            if not (is_copy and layout.dtype.kind == "b" and name != DONE.name)
        }
        self.files.checked = {name: layout.has_checksums for name, layout in self._checked.items()}
        self.files.has_results = {name: np.zeros(0, bool) for name in self.variables if name != DONE.name}

    @property
    def own_arrays(self) -> set[str]:
        """The names of the variables and of their coordinates, without any arrays that the user has added."""
        # A copy that xarray has saved names the coordinates in each variable, instead of in the root.
        names = {*self.variables, *self.attributes.get("coordinates", "").split()}
        for array in self.variables.values():
            names |= {*array.metadata.dimension_names, *array.attrs.get("coordinates", "").split()}
        return names & self.arrays.keys()

    @cached_property
    def done(self) -> Bools:
        """Whether each frame is done. The variables read NaN until this has been asked for."""
        try:
            done = self.arrays[DONE.name][:]
        except InputError:
            raise
        except ValueError:
            raise InputError(
                f"{self.location}: is damaged: '{DONE.name}' cannot be read; replace it with --overwrite"
            ) from None
        self._pin_last_means(done)
        self._admit_files(done)
        return done

    def rows_done(self, name: str, done: Bools | None = None) -> Bools:
        """Return whether each frame or block of a variable is done. A block is done if all its frames are."""
        done = self.done if done is None else done
        return self.blocks.all_of(done) if self.blocks and name in self.means else done

    def _admit_files(self, done: Bools) -> None:
        for name in self.files.has_results:
            rows = self.rows_done(name, done)
            starts = np.arange(0, len(rows), self.layouts[name].file_shape[0])
            self.files.has_results[name] = np.logical_or.reduceat(rows, starts)

    def _pin_last_means(self, done: Bools) -> None:
        """Read the means of a short last block now, since they change if a run adds frames to that block."""
        if not self.blocks or self.blocks.lengths[-1] == self.attributes["settings"]["store"]["block_frames"]:
            return
        last = range(len(self.blocks) - 1, len(self.blocks))
        if done[self.blocks.frames_of(last)].all():
            keys = [key for name in self.means for key, _ in self.layouts[name].files(last)]
            self.files.pinned = {key: self.files.find(key) for key in keys}
            metadata = self.files.find(METADATA)
            if metadata and json.loads(metadata)["attributes"]["shapes"] != self.attributes["shapes"]:
                done[self.blocks.frames_of(last)] = False  # The run has begun meanwhile.

    @property
    def is_complete(self) -> bool:
        """Whether all the job's frames are done, and no damage has been found."""
        return bool(self.done.all()) and not self.damaged and not self.attributes.get(MORE_TO_COME)

    @property
    def is_moving(self) -> bool:
        """Whether this is a draft that has begun to take the old store's place, and has not finished."""
        return len(self.files.folders) > 1

    @cached_property
    def file_sizes(self) -> dict[str, dict[str, int] | None]:
        """The sizes of each array's files, by their keys. They are None if the server cannot list its files."""

        def sizes_of(name: str) -> dict[str, int] | None:
            listings = [folder.file_sizes(name) for folder in self.files.folders]
            if None in listings:
                return None
            return {key: size for listing in reversed(listings) for key, size in (listing or {}).items()}

        with reading_store(self.location):
            return dict(zip(self.arrays, map_in_threads(sizes_of, self.arrays), strict=True))

    def find_damage(self, verify_bytes: float = 0) -> list[str]:
        """Look for files that are missing or of the wrong size, and count their frames as not done.

        Checksums are verified too in each array of at most `verify_bytes`. Return the names of the larger ones.
        """
        marked = self.done.copy()  # This is read before the files are listed, since a live run writes it after them.
        unverified = []
        for name, layout in self._checked.items():
            if name == DONE.name:  # If one of its files is damaged, the frames are simply not done.
                continue
            rows_done = self.rows_done(name, marked)
            files = {
                key: rows for key, (rows, *_) in layout.files() if name not in self.variables or rows_done[rows].any()
            }
            damaged = self._misshapen_files(layout, files)
            if not layout.has_checksums or self.arrays[name].nbytes > verify_bytes:
                unverified.append(name)
            else:
                sound = map_in_threads(lambda key: checksum_matches(self.files.find(key)), files)
                damaged |= {key for key, matches in zip(files, sound, strict=True) if not matches}
            for key in damaged:
                self.damaged.add(name)
                if self.blocks and name in self.means:
                    self.done[self.blocks.frames_of(files[key])] = False
                elif name in self.variables:
                    self.done[files[key]] = False
        self._admit_files(self.done)
        self.files.check_generation()
        return unverified

    def _misshapen_files(self, layout: FileLayout, keys: Iterable[str]) -> set[str]:
        """Return those of an array's files that are missing, or whose size is wrong."""
        if (sizes := self.file_sizes[layout.name]) is None:
            return set()
        if layout.is_compressed:
            return {key for key in keys if not sizes.get(key)}
        return {key for key in keys if sizes.get(key) != layout.file_bytes}

    def has_array_metadata(self) -> bool:
        """Return whether each array still has its own metadata. mdflow reads the root's copy, but Zarr may not."""
        contents = map_in_threads(self.files.find, [f"{name}/{METADATA}" for name in self.own_arrays])
        return all(content and content.rstrip().endswith(b"}") for content in contents)

    def describe_fault(self) -> str:
        """Return the start of a message which says that the store is damaged or unfinished."""
        if self.damaged:
            names = ", ".join(f"'{name}'" for name in sorted(self.damaged))
            return f"{self.location}: is damaged: {names} cannot be read in full; {REPAIR_ADVICE}"
        more = " and more to come" if self.attributes.get(MORE_TO_COME) else ""
        return (
            f"{self.location}: is unfinished, with {self.done.sum():,} of {len(self.done):,} frames done{more}; "
            "run the job again to finish it"
        )


def _open_group(files: GuardedStore) -> Any:
    """Open the root group. Raise `InputError` unless it is that of a store in a known format version."""
    location = files.location
    try:
        metadata = json.loads(files.metadata or b"")
        attributes = metadata["attributes"]
        version = attributes["format_version"] if attributes["creator"] == "mdflow" else None
    except (ValueError, TypeError, KeyError):
        version = None
    if version is None:
        with os_errors_as_input(location, "read"):
            if not location.exists():
                raise FileNotFoundError("No such file or directory")
        raise InputError(f"{location}: is not an mdflow store")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{location}: has format version {version}, and this mdflow reads up to {FORMAT_VERSION}; upgrade mdflow"
        )
    if not metadata.get("consolidated_metadata"):  # Zarr drops this if a user changes an attribute by some routes.
        files.metadata = _consolidated(files, metadata)
    return zarr.open_group(files, mode="r", zarr_format=3)


def _consolidated(files: GuardedStore, root: dict[str, Any]) -> bytes:
    """Return the root's metadata with that of its arrays inside."""
    with reading_store(files.location):
        found = {name: files.find(f"{name}/{METADATA}") for name in files.location.entries() if name != DRAFT}
    arrays = {name: json.loads(content) for name, content in found.items() if content}
    inline = {"kind": "inline", "must_understand": False, "metadata": arrays}
    return json.dumps(root | {"consolidated_metadata": inline}).encode()
