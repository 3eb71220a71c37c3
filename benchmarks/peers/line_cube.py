"""A cube smoothed and regridded with spectral-cube: line_cube.py CUBE LIKE ARCSEC OUTPUT."""

import sys
import warnings

import astropy.units as u
from astropy.io import fits
from radio_beam import Beam
from spectral_cube import SpectralCube

warnings.simplefilter("ignore")
source, like, arcsec, output = sys.argv[1:]
cube = SpectralCube.read(source)
cube.allow_huge_operations = True
smooth = cube.convolve_to(Beam(float(arcsec) * u.arcsec))
smooth.reproject(fits.getheader(like), roundtrip_coords=False).write(output, overwrite=True)
