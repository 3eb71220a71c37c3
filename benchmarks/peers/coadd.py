"""Tiles onto a grid with reproject: coadd.py HEADER OUTPUT TILE..."""

import sys

from astropy.io import fits
from astropy.wcs import WCS
from reproject import reproject_interp
from reproject.mosaicking import reproject_and_coadd

template, output, *tiles = sys.argv[1:]
header = fits.Header.fromtextfile(template)
shape = header["NAXIS2"], header["NAXIS1"]
image, _ = reproject_and_coadd(
    tiles,
    WCS(header),
    shape_out=shape,
    reproject_function=reproject_interp,
    parallel=2,
    roundtrip_coords=False,
)
fits.writeto(output, image.astype("f4"), header, overwrite=True)
