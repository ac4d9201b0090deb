"""Writes the tiny grids in seeds/, and those in claims/ that promise far more than they hold."""

import os
import struct
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import rasterio
from rasterio.transform import Affine

DEPTHS = -100 * np.arange(1, 13).reshape(3, 4)
SIDE = 100_000


def write_netcdf(path: str, kind: str, shape: tuple[int, ...], **options: Any) -> None:
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, first, count in zip(["lat", "lon"], [18, -157], shape, strict=True):
            file.createDimension(name, count)
            axis = file.createVariable(name, "i4", (name,), shuffle=True, **options)
            axis[:] = np.arange(count)
            axis.setncatts({"scale_factor": 2 / (count - 1), "add_offset": float(first)})
        grid = file.createVariable("z", "i2", ("lat", "lon"), fill_value=-9, **options)
        grid.setncatts({"units": "m", "positive": "up"})
        if shape == DEPTHS.shape:
            grid[:] = DEPTHS


def write_flat(path: str) -> None:
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("side", 2)
        file.createDimension("xy", DEPTHS.size)
        for name, pair in {
            "x_range": (-157, -154),
            "y_range": (18, 20),
            "dimension": (4, 3),
        }.items():
            file.createVariable(name, "f8", ("side",))[:] = pair
        file.createVariable("z", "f4", ("xy",))[:] = DEPTHS.ravel()
        file["z"].node_offset = 1


def write_unchecked(path: str) -> None:
    """HDF5's oldest layout has no checksums to turn a fuzzer away."""
    with h5py.File(path, "w", libver="earliest") as file:
        grid = file.create_dataset("z", data=DEPTHS, dtype="f4", chunks=(2, 2), shuffle=True)
        for index, (name, values) in enumerate({"lat": [18, 19, 20], "lon": [0, 1, 2, 3]}.items()):
            axis = file.create_dataset(name, data=values, dtype="f8")
            axis.make_scale(name)
            grid.dims[index].attach_scale(axis)


def write_tiff(path: str, shape: tuple[int, ...], dtype: str, **options: Any) -> None:
    place = Affine(4 / shape[1], 0, -157, 0, -3 / shape[0], 20)
    with rasterio.open(
        path, "w", "GTiff", shape[1], shape[0], 1, "EPSG:4326", place, dtype, -9, **options
    ) as file:
        if shape == DEPTHS.shape:
            file.write(DEPTHS, 1)


def main() -> None:
    os.chdir(Path(__file__).parent)
    small, vast = DEPTHS.shape, (SIDE, SIDE)
    write_netcdf("seeds/classic.nc", "NETCDF3_CLASSIC", small)
    write_netcdf("seeds/wide.nc", "NETCDF3_64BIT_DATA", small)
    write_netcdf("seeds/deflated.nc", "NETCDF4", small, zlib=True)
    write_netcdf("claims/sparse.nc", "NETCDF4", vast, zlib=True)
    write_flat("seeds/flat.nc")
    write_unchecked("seeds/unchecked.nc")
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    write_tiff("seeds/plain.tif", small, "int16", endianness="big")
    write_tiff("seeds/tiled.tif", small, "float32", compress="deflate", predictor=3, **tiles)
    write_tiff("seeds/big.tif", small, "int32", compress="lzw", predictor=2, bigtiff="yes")
    write_tiff("seeds/packbits.tif", small, "float64", compress="packbits", blockysize=1)
    write_tiff("seeds/lerc.tif", small, "float32", compress="lerc")
    tiles = {"tiled": True, "blockxsize": 8192, "blockysize": 8192}
    write_tiff("claims/sparse.tif", vast, "int16", sparse_ok=True, **tiles)
    header = struct.pack("<4s2H6d", b"DSBB", 4, 3, -157, -154, 18, 20, 0, 0)
    Path("seeds/surfer6.grd").write_bytes(header + DEPTHS.astype("<f4").tobytes())
    header = struct.pack("<4s2I4s3I", b"DSRB", 4, 1, b"GRID", 72, 3, 4)
    header += struct.pack("<8d4sI", -157, 18, 1, 1, 0, 0, 0, 1e38, b"DATA", 96)
    Path("seeds/surfer7.grd").write_bytes(header + DEPTHS.astype("<f8").tobytes())


if __name__ == "__main__":
    main()
