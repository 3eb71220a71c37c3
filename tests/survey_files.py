"""Small survey images for the tests."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

import sift_dask as sift
from sift_dask.core.beam import ARCSEC, Beam

SR = ARCSEC**2
"""Steradians in a square arcsec."""


def header(shape, pixel, centre=(30.0, 0.0), axes=("GLON-TAN", "GLAT-TAN"), beam=None, **cards):
    keys = {"BUNIT": "MJy/sr", "CDELT1": -pixel / 3600, "CDELT2": pixel / 3600}
    for n in (1, 2):
        keys |= {
            f"CTYPE{n}": axes[n - 1],
            f"CRVAL{n}": centre[n - 1],
            f"CRPIX{n}": (shape[-n] + 1) / 2,
        }
    if beam is not None:
        major, minor, angle = beam if isinstance(beam, tuple) else (beam, beam, 0)
        keys |= {"BMAJ": major / 3600, "BMIN": minor / 3600, "BPA": angle}
    return fits.Header({key: value for key, value in (keys | cards).items() if value is not None})


def write(path, values, pixel, **options):
    fits.writeto(
        path, np.asarray(values), header(np.shape(values), pixel, **options), overwrite=True
    )
    return path


def sky_offsets(wcs, shape):
    """East and north of the reference point, in arcsec."""
    y, x = np.indices(shape)
    return np.einsum(
        "ij,jyx->iyx",
        wcs.pixel_scale_matrix * 3600,
        [x + 1 - wcs.wcs.crpix[0], y + 1 - wcs.wcs.crpix[1]],
    )


def point_source(shape, cards, beam):
    offsets = sky_offsets(WCS(cards), shape)
    return np.exp(
        -0.5 * np.einsum("iyx,ij,jyx->yx", offsets, np.linalg.inv(Beam(*beam).covariance), offsets)
    )


def measured_beam(image, wcs):
    offsets = sky_offsets(wcs, image.shape)
    return Beam.of(np.einsum("iyx,jyx,yx->ij", offsets, offsets, image) / image.sum())


def mosaic(folder, files, **options):
    bands = files if isinstance(files, dict) else {"a": files}
    return sift.mosaic(
        folder / "mosaic.zarr", band=bands, overwrite=True, quiet=True, report=False, **options
    )["mosaic"]


def cutouts(folder, rows, files, columns="name,glon,glat,radius_arcsec", **options):
    (folder / "sources.csv").write_text(
        "\n".join([columns, *(",".join(map(str, row)) for row in rows)])
    )
    bands = files if isinstance(files, dict) else {"a": files}
    options = {"quiet": True, "report": False} | options
    return sift.cutouts(
        folder / "sources.csv", folder / "cutouts.zarr", band=bands, overwrite=True, **options
    )["cutouts"]
