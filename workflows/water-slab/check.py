"""Compare slab.zarr with GROMACS's own surface tension in tension.xvg, and print the lateral pressure profile."""

import numpy as np
import xarray as xr

import mdflow

BULK = 1.6  # nm from the centre; the surfaces lie at 2.5


def show(label, values, units):
    mean, error = mdflow.block_average(values)
    print(f"{label:<36}{mean:8.1f} ± {error:4.1f} {units}")


ds = mdflow.open("slab.zarr").load().reset_coords(drop=False)
time, tension = np.loadtxt("tension.xvg", unpack=True)
engine = xr.DataArray(np.interp(ds.time, time, tension), dims="frame")
show("surface tension, mdflow", ds.surface_tension, "bar nm")
show("surface tension, GROMACS", engine, "bar nm")
show("their difference", ds.surface_tension - engine, "bar nm")

lateral = (ds.pressure_profile.sel(i="x", j="x") + ds.pressure_profile.sel(i="y", j="y")) / 2
z = ds.bin * float(ds.box.sel(cell="c", xyz="z")[0])
bulk = lateral.isel(bin=abs(z.values) < BULK + 1e-6)
show("lateral pressure in the bulk", bulk.mean("bin"), "bar")
mean, error = mdflow.block_average(bulk - bulk.mean("bin"))
print(f"its {len(mean)} slabs scatter by {mean.std(ddof=1):.1f} bar, and their errors are {error.mean():.1f} bar\n")
for place, slab in zip(z.values, lateral.transpose("bin", ...), strict=True):
    show(f"z = {place:4.1f} nm", slab, "bar")
