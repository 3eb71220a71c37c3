"""A survey of any size, in the time that it takes to write it."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from sift_dask.simulate.population import BEAMS, CLASSES, TILE_SOURCES, Survey, survey, tile_wcs


def full_survey(
    folder: str | Path, sources: int = 100_000, *, distinct: int = 6400, seed: int = 0
) -> Survey:
    """The tiles of `distinct` sources, then those again at other places: turned, mirrored and with
    more noise. 100,000 sources take 15 GB."""
    folder, rng = Path(folder), np.random.default_rng(seed)
    drawn = -(-min(distinct, sources) // TILE_SOURCES)
    first = survey(folder, rng.choice(CLASSES, drawn * TILE_SOURCES).tolist(), seed=seed)
    table = Table.read(first.catalogue)
    table = table[np.arange(-(-sources // TILE_SOURCES) * TILE_SOURCES) % len(table)]
    for tile in range(drawn, len(table) // TILE_SOURCES):
        rows, (way, original) = (
            slice(tile * TILE_SOURCES, (tile + 1) * TILE_SOURCES),
            divmod(tile, drawn),
        )
        old, new = tile_wcs(original), tile_wcs(tile)
        # The same pixels, under axes that are mirrored or turned.
        new.wcs.pc = np.roll(np.diag([(-1) ** way, (-1) ** (way // 2)]), way // 4, axis=0)
        pixels = old.wcs_world2pix(table["glon"][rows], table["glat"][rows], 0)
        table["glon"][rows], table["glat"][rows] = new.wcs_pix2world(*pixels, 0)
        for band in BEAMS:
            values, header = fits.getdata(folder / f"{band}_{original}.fits", header=True)
            header.update(new.to_header())
            spread = np.median(np.abs(np.diff(values[::16])))
            values = values + np.float32(spread) * (rng.random(values.shape, np.float32) - 0.5)
            fits.writeto(folder / f"{band}_{tile}.fits", values, header, overwrite=True)
    table["name"] = [f"S{row:06d}" for row in range(len(table))]
    table[:sources].write(first.catalogue, overwrite=True)
    return Survey(first.catalogue, first.bands, table["kind"][:sources].tolist())
