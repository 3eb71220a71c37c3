"""Cutouts with astropy and reproject: cutouts.py CATALOGUE OUTPUT TILE..., one tile a band."""

import sys

import astropy.units as u
import numpy as np
from astropy.convolution import Gaussian2DKernel, convolve_fft
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.table import Table
from astropy.wcs import WCS
from reproject import reproject_exact

catalogue, output, *tiles = sys.argv[1:]
bands = [fits.open(tile)[0] for tile in tiles]
target = max(band.header["BMAJ"] for band in bands)
images = []
for row in Table.read(catalogue):
    side, grid = 2.4 * row["radius_deg"], WCS(naxis=2)
    grid.wcs.ctype, grid.wcs.crval = ("GLON-TAN", "GLAT-TAN"), (row["glon"], row["glat"])
    grid.wcs.crpix, grid.wcs.cdelt = (32.5, 32.5), (-side / 64, side / 64)
    centre = SkyCoord(row["glon"], row["glat"], unit="deg", frame="galactic")
    for band in bands:
        turned = 1 if band.header["CTYPE1"].startswith("GLON") else 1.42
        piece = Cutout2D(
            band.data, centre, (turned * side + 0.02) * u.deg, WCS(band.header), mode="partial"
        )
        sigma = np.sqrt(target**2 - band.header["BMAJ"] ** 2) / 2.35482 / band.header["CDELT2"]
        smooth = (
            convolve_fft(piece.data, Gaussian2DKernel(sigma), allow_huge=True)
            if sigma
            else piece.data
        )
        image = reproject_exact((smooth, piece.wcs), grid, shape_out=(64, 64))[0]
        images.append(image * 1e6 * np.radians(side / 64) ** 2)
np.save(output, np.reshape(images, (-1, len(bands), 64, 64)))
