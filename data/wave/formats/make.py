"""Writes this folder's grids with GMT, GDAL (through rasterio) and netCDF4.

Most hold the south-east part of grids/hawaii.grd. The `globe` files hold -(1000 + 400 r + c) in
row r from the south and column c from 180 W, on cells of 4 by 10 degrees.
"""

import os
import subprocess
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray
from rasterio.transform import Affine

Values = NDArray[Any]


def write_netcdf(
    path: str,
    kind: str,
    axes: dict[str, Values],
    name: str,
    values: Values,
    **attributes: Any,
) -> None:
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for axis, coordinates in axes.items():
            file.createDimension(axis, len(coordinates))
            variable = file.createVariable(axis, coordinates.dtype, (axis,))
            variable.units = "degrees_north" if "lat" in axis.lower() else "degrees_east"
            variable[:] = coordinates
        compressed = kind == "NETCDF4"
        grid = file.createVariable(
            name,
            values.dtype,
            tuple(axes),
            zlib=compressed,
            chunksizes=(8, 16) if compressed else None,
            fill_value=attributes.pop("fill", None),
        )
        grid.set_auto_maskandscale(False)
        grid.setncatts(attributes)
        grid[:] = values


def write_gdal(
    path: str, driver: str, lons: Values, lats: Values, values: Values, **options: Any
) -> None:
    dx, dy = lons[1] - lons[0], lats[1] - lats[0]
    with (
        rasterio.MemoryFile() as memory,
        memory.open(
            driver="GTiff",
            width=len(lons),
            height=len(lats),
            count=1,
            dtype=values.dtype,
            crs=options.pop("crs", "EPSG:4326"),
            nodata=options.pop("nodata", None),
            transform=Affine(dx, 0, lons[0] - dx / 2, 0, -dy, lats[-1] + dy / 2),
        ) as grid,
    ):
        grid.write(values[::-1], 1)
        grid.update_tags(AREA_OR_POINT=options.pop("registration", "Area"))
        grid.scales, grid.offsets = (
            [options.pop("scale", 1)],
            [options.pop("offset", 0)],
        )
        rasterio.shutil.copy(grid, path, driver=driver, **options)


def main() -> None:
    os.chdir(Path(__file__).parent)
    os.environ["GDAL_PAM_ENABLED"] = "NO"
    words = Path("../grids/hawaii.grd").read_text().split()[9:]
    z = np.array(words, "f4").reshape(85, 109)[6:67, 36:97]
    lons, lats = np.linspace(-158, -153, 61), np.linspace(17, 22, 61)
    # Files with a fill value have it on land.
    packed = np.where(z > 0, -32768, 2 * (z + 1000)).astype("i2")
    depths = np.where(z > 0, -9999, -z).astype("f4")

    plain = {"lat": lats, "lon": lons}
    write_netcdf("gebco.nc", "NETCDF4", plain, "elevation", z.astype("i2"), units="m")
    packing = {"fill": -32768, "scale_factor": 0.5, "add_offset": -1000.0}
    write_netcdf("packed.nc", "NETCDF3_CLASSIC", plain, "z", packed, **packing)
    turned = {"Longitude": lons[::-1], "Latitude": lats[::-1]}
    down = {"fill": -9999, "positive": "down"}
    write_netcdf("down.nc", "NETCDF4", turned, "deptho", depths[::-1, ::-1].T, **down)
    write_gdal("gdal.nc", "netCDF", lons, lats, z.astype("i2"))
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    write_gdal("area.tif", "GTiff", lons, lats, z, predictor=3, **tiles)
    scaling = {"nodata": -32768, "scale": 0.5, "offset": -1000, "compress": "lzw"}
    write_gdal("point.tif", "GTiff", lons, lats, packed, registration="Point", **scaling)
    write_gdal("esri.asc", "AAIGrid", lons, lats, (-depths).astype("i2"), nodata=9999)
    write_gdal("surfer7.grd", "GS7BG", lons, lats, -depths, nodata=9999)
    for name, driver in [("projected.tif", "GTiff"), ("projected.nc", "netCDF")]:
        metres = 10.0 * np.arange(4)
        write_gdal(name, driver, metres, metres, z[:4, :4], crs="EPSG:32605")
    for command in [
        "grdconvert gebco.nc -Ggmt4.nc --IO_NC4_CHUNK_SIZE=16",
        "grdconvert gebco.nc -Ggmt_old.grd=cs",
        "grdconvert gebco.nc -Ggmt_cell.nc=ns",
        "grdedit gmt_cell.nc -T",
    ]:
        subprocess.run(["gmt", *command.split()], check=True)

    lons, lats = np.arange(-178.0, 180, 4), np.arange(-85.0, 90, 10)
    globe = -(1000 + 400 * np.arange(18)[:, None] + np.arange(90)).astype("i2")
    write_gdal("globe.tif", "GTiff", lons, lats, globe, **tiles)
    # From 2 E around to 2 E again, east to west.
    columns = (45 + np.arange(91)[::-1]) % 90
    around = {"lat": lats, "lon": 2 + 4.0 * np.arange(91)[::-1]}
    write_netcdf("globe.nc", "NETCDF4", around, "z", globe[:, columns])
    for litter in ["esri.prj", "gmt.history"]:
        Path(litter).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
