"""Writers of the formats for which the tests keep no file. They take nm, and return the path."""

import struct

import h5py
import numpy as np


def write_coor(path, positions, box=None, order="<"):
    """Write NAMD's binary coordinates and, if there is a box, the .xsc of step 500 beside them."""
    path.write_bytes(
        struct.pack(f"{order}i", len(positions)) + (10 * positions.astype(float)).astype(f"{order}f8").tobytes()
    )
    if box is not None:
        labels = "step a_x a_y a_z b_x b_y b_z c_x c_y c_z o_x o_y o_z"
        numbers = " ".join(map(str, [500, *(10 * box).ravel(), 0, 0, 0]))
        path.with_suffix(".xsc").write_text(f"# NAMD extended system\n#$LABELS {labels}\n{numbers}\n")
    return path


def write_dump(path, positions, box, unit=0.1):
    """Write a LAMMPS dump of a rectangular box that states no units. Its lengths are in multiples of `unit` nm."""
    with path.open("w") as file:
        for step, frame in enumerate(positions):
            file.write(f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(frame)}\nITEM: BOX BOUNDS pp pp pp\n")
            file.writelines(f"0 {length / unit}\n" for length in box.diagonal())
            file.write("ITEM: ATOMS id x y z\n")
            np.savetxt(file, np.column_stack([np.arange(len(frame)) + 1, frame / unit])[::-1], "%d %g %g %g")
    return path


def write_h5md(path, positions, boxes, unit="nm"):
    """Write an H5MD file with a frame every 10 steps and 0.5 ps. The positions keep their numbers in any `unit`."""
    with h5py.File(path, "w") as file:
        file.create_group("h5md").attrs["version"] = [1, 1]
        for name, values in ("position", positions), ("box/edges", boxes):
            element = file.create_group(f"particles/all/{name}")
            element.create_dataset("value", data=values, chunks=(1, *np.shape(values)[1:]))
            element["step"], element["time"] = 10 * np.arange(len(values)), 500.0 * np.arange(len(values))
            element["time"].attrs["unit"] = "fs"
            if unit:
                element["value"].attrs["unit"] = unit
    return path


def write_names(folder, atoms):
    """Write a GRO file of argon atoms, as a topology without bonds."""
    rows = "".join(f"{atom + 1:5}AR      AR{atom + 1:5}   0.000   0.000   0.000\n" for atom in range(atoms))
    (path := folder / "names.gro").write_text(f"argon\n{atoms}\n{rows}1 1 1\n")
    return path
