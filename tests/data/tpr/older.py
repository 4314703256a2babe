"""Make the files of versions 110 to 115 from `landmarks-2019.tpr`: `python older.py path/to/gmx`.

Each step undoes one change of the format, at a place that a distinctive value of the case marks. `gmx dump` must then
show the same run, so it is GROMACS that vouches for the layout.
"""

import struct
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
FIELD_ALONG_Y = struct.pack(">2i 2i4f 2i", 0, 0, 1, 1, 0.5, 0, 0, 0, 0, 0)


def splice(data, landmark, skip=0, remove=0, insert=b""):
    """Return the data with bytes removed and inserted, `skip` bytes after the only occurrence of `landmark`."""
    before, after = data.split(landmark)
    return before + landmark + after[:skip] + insert + after[skip + remove :]


def real(value):
    return struct.pack(">f", value)


def undo(data, version):
    """Return the file in the layout of `version`, given that of the next version."""
    match version:
        case 115:  # The averages of pulling follow the last coordinate's kB.
            data = splice(data, real(1234.5), remove=8)
        case 113:  # The reference from the previous step follows pull-nstfout.
            data = splice(data, struct.pack(">i", 77777), remove=4)
        case 112:  # Implicit solvent follows table-extension, and each atom type has its radii.
            data = splice(data, real(1.375), insert=struct.pack(">2i2fi5fif", 0, 1, 1, 0, 0, 80, 1, 0.8, 4.85, 0, 0, 2))
            numbers = struct.pack(">3i", 6, 8, 0)
            count = struct.pack(">i", 3)
            data = splice(data, count + numbers, insert=real(-1) * 6).replace(
                count + numbers, count + real(-1) * 9 + numbers
            )
        case 111:  # The switch of AWH follows pulling.
            data = splice(data, real(1234.5), remove=4)
        case 110:  # The electric field follows wall-ewald-zfac, and there is no tree of modules.
            data = splice(data, real(3.375), insert=FIELD_ALONG_Y)
            data = data[: data.index(b"applied-forces") - 12]
    place = data.index(b"release") - 16
    return data[:place] + struct.pack(">i", version) + data[place + 4 :]


def dump(gmx, path):
    """Return what GROMACS reads in a file, without the lines that name it."""
    text = subprocess.run([gmx, "dump", "-s", path], capture_output=True, text=True, check=True).stdout
    return [line for line in text.splitlines() if path.name not in line]


if __name__ == "__main__":
    source = HERE / "landmarks-2019.tpr"
    data = source.read_bytes()
    for version in range(115, 109, -1):
        data = undo(data, version)
        path = HERE / f"landmarks-version-{version}.tpr"
        path.write_bytes(data)
        assert dump(sys.argv[1], path) == dump(sys.argv[1], source), version
