"""Mosaics, cutouts and cubes, beside SWarp, reproject and spectral-cube.

Name the parts to run, or none for all: mosaic, coadd, area, cutouts, cube.
"""

import shutil
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from reproject import reproject_exact

import sift_dask as sift
from benchmarks.measure import SIFT, Cost, Unavailable, peer, process, run_parts, target
from sift_dask.core.sky import named_frame, sky_wcs, upright_wcs
from sift_dask.simulate.tiles import mottled_sky, write_tile

CENTRE = (30.0, 0.0)
TILE, PIXEL = 4095, 1.375
PEER_CUTOUTS = 12
"""The script is timed on every 15th source by size, and scaled by the area of all."""


def equatorial(lon: float, lat: float, side: int, pixel: float) -> WCS:
    ra, dec = named_frame("icrs").from_icrs(named_frame("galactic").to_icrs(lon, lat))
    scale, middle = pixel / 3600, (side + 1) / 2
    return sky_wcs(
        ("RA---SIN", "DEC--SIN"), (ra, dec), (middle, middle), (-scale, scale), {"radesys": "ICRS"}
    )


def tiles_and_grid(folder: Path, across: int, side: int) -> tuple[list[Path], Path]:
    """Equatorial tiles that overlap by 4%, and a Galactic grid as a text header."""
    folder.mkdir(exist_ok=True)
    whole, paths = equatorial(*CENTRE, 1, PIXEL), []
    for i, offsets in enumerate(
        (np.indices((across, across)).reshape(2, -1).T - (across - 1) / 2) * 0.96 * TILE
    ):
        centre = whole.pixel_to_world(*offsets).galactic
        wcs = equatorial(centre.l.deg, centre.b.deg, TILE, PIXEL)
        paths.append(write_tile(folder / f"tile{i}.fits", mottled_sky((TILE, TILE), i), wcs))
    header = fits.Header({"NAXIS": 2, "NAXIS1": side, "NAXIS2": side})
    header.update(upright_wcs("galactic", CENTRE, ((side + 1) / 2,) * 2, 1.5).to_header())
    header.totextfile(folder / "swarp.head", endcard=True, overwrite=True)
    return paths, folder / "swarp.head"


def our_mosaic(folder: Path, grid: Path, *flags: str) -> Cost:
    store = folder / "mosaic.zarr"
    cost = process(
        [
            *SIFT,
            "mosaic",
            "--band",
            f"a={folder}/tile*.fits",
            "--like",
            grid,
            "-o",
            store,
            "--quiet",
            *flags,
        ],
        store,
    )
    print(f"sift mosaic {' '.join(flags):16} {cost}")
    return cost


def mosaic(folder: Path) -> None:
    if not shutil.which("SWarp"):
        raise Unavailable("SWarp is not installed")
    tiles, grid = tiles_and_grid(folder, 3, 11_000)
    ours = our_mosaic(folder, grid)
    options = {
        "IMAGEOUT_NAME": folder / "swarp.fits",
        "WEIGHTOUT_NAME": folder / "weight.fits",
        "RESAMPLE_DIR": folder,
        "RESAMPLING_TYPE": "BILINEAR",
        "COMBINE_TYPE": "AVERAGE",
        "SUBTRACT_BACK": "N",
        "CELESTIAL_TYPE": "GALACTIC",
        "PIXELSCALE_TYPE": "MANUAL",
        "PIXEL_SCALE": 1.5,
        "WRITE_XML": "N",
        "NTHREADS": 2,
        "VERBOSE_TYPE": "QUIET",
    }
    theirs = process(
        ["SWarp", *tiles, *(word for key, value in options.items() for word in (f"-{key}", value))],
        repeats=2,
    )
    assert fits.getheader(folder / "swarp.fits")["NAXIS1"] == 11_000
    print(f"SWarp, bilinear              {theirs}")
    target("speed over SWarp", theirs.seconds / ours.seconds, least=5)
    target("peak memory in GB", ours.gigabytes, most=1.5)
    bare = our_mosaic(folder, grid, "--no-report")
    print(f"speed over SWarp without the report: {theirs.seconds / bare.seconds:.2f}")

    result = (
        sift.open(folder / "mosaic.zarr")["mosaic"]
        .to_dataset()
        .isel(band=0, y=slice(5200, 5700), x=slice(5300, 5800))
    )
    values, header = fits.getdata(tiles[4], header=True)
    exact = reproject_exact(
        (values[1500:2600, 1500:2600], WCS(header)[1500:2600, 1500:2600]),
        sift.wcs(result),
        shape_out=(500, 500),
    )[0]
    target(
        "largest difference from reproject_exact, over the rms",
        np.abs(result.intensity.values - exact).max() / exact.std(),
        most=1e-3,
    )
    target(
        "error of the total flux",
        abs(result.intensity.values.sum(dtype=float) / exact.sum() - 1),
        most=1e-5,
    )


def coadd(folder: Path) -> None:
    tiles, grid = tiles_and_grid(folder, 3, 11_000)
    ours, theirs = (
        our_mosaic(folder, grid),
        process([*peer("coadd"), grid, folder / "coadd.fits", *tiles], repeats=1),
    )
    print(f"reproject_and_coadd          {theirs}")
    target("speed over reproject_and_coadd", theirs.seconds / ours.seconds, least=20)


def area(folder: Path) -> None:
    small, large = (
        our_mosaic(folder / str(n), tiles_and_grid(folder / str(n), n, 11_000 * n // 3)[1])
        for n in (3, 6)
    )
    target("memory at four times the area, as a ratio", large.gigabytes / small.gigabytes, most=1.2)


def cutouts(folder: Path) -> None:
    side, rng = 7500, np.random.default_rng(0)
    grids = [
        upright_wcs("galactic", CENTRE, (3750.5, 3750.5), 1.5, kind) for kind in ("SIN", "TAN")
    ]
    grids.append(equatorial(*CENTRE, side, 1.5))
    tiles = [
        write_tile(folder / f"band{i}.fits", mottled_sky((side, side), i), wcs, beam=beam)
        for i, (wcs, beam) in enumerate(zip(grids, (8, 6.7, 12), strict=True))
    ]
    radius = np.sort(rng.lognormal(np.log(6.5 / 60), 0.65, 178)).clip(max=0.5)
    lon, lat = rng.uniform(-0.45, 0.45, (2, 178))
    table = Table({"glon": CENTRE[0] + lon, "glat": lat, "radius_deg": radius})
    table.write(folder / "all.csv")
    sample = slice(7, None, 178 // PEER_CUTOUTS + 1)
    table[sample].write(folder / "some.csv")

    store, bands = folder / "cutouts.zarr", [f"--band=b{i}={tile}" for i, tile in enumerate(tiles)]
    ours = process([*SIFT, "cutouts", folder / "all.csv", *bands, "-o", store, "--quiet"], store)
    theirs = process(
        [*peer("cutouts"), folder / "some.csv", folder / "some.npy", *tiles], repeats=1
    )
    seconds = theirs.seconds * np.sum(radius**2) / np.sum(radius[sample] ** 2)
    print(
        f"sift cutouts, with masks and report {ours}\nthe script, on {PEER_CUTOUTS} sources "
        f"{theirs}; scaled to all, {seconds:.0f} s"
    )
    target("speed over the script", seconds / ours.seconds, least=100)
    expected = np.load(folder / "some.npy")
    errors = (sift.open(store)["cutouts"].flux.values[sample] - expected).std(
        axis=(2, 3)
    ) / expected.std(axis=(2, 3))
    target("largest rms difference from the script, over the rms", errors.max(), most=1e-3)


def cube(folder: Path) -> None:
    channels, side = 200, 512
    spectral = {
        "CTYPE3": "FREQ",
        "CUNIT3": "Hz",
        "CRVAL3": 1.1e11,
        "CDELT3": 1e5,
        "CRPIX3": 1.0,
        "WCSAXES": 3,
    }
    values = np.stack([mottled_sky((side, side), i) for i in range(channels)])
    source = write_tile(
        folder / "cube.fits",
        values,
        equatorial(*CENTRE, side, 2),
        beam=6,
        BUNIT="Jy/beam",
        **spectral,
    )
    grid = equatorial(CENTRE[0] + 0.01, CENTRE[1], 320, 3)
    like = write_tile(folder / "like.fits", np.zeros((channels, 320, 320), "u1"), grid, **spectral)
    store = folder / "cube.zarr"
    ours = process(
        [
            *SIFT,
            "mosaic",
            f"--band=a={source}",
            "--like",
            like,
            "--target-beam",
            "10arcsec",
            "-o",
            store,
            "--quiet",
        ],
        store,
    )
    theirs = process([*peer("line_cube"), source, like, 10, folder / "theirs.fits"], repeats=1)
    print(f"sift mosaic, a cube {ours}\nspectral-cube       {theirs}")
    target("speed over spectral-cube", theirs.seconds / ours.seconds, least=5)


if __name__ == "__main__":
    run_parts(mosaic, coadd, area, cutouts, cube)
