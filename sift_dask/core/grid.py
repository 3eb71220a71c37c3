"""A pixel grid on the sky."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS, FITSFixedWarning
from astropy.wcs.utils import proj_plane_pixel_area, wcs_to_celestial_frame

from sift_dask.core.arrays import Array


@dataclass(frozen=True)
class Grid:
    """A celestial FITS header and a shape (y, x).

    It holds text rather than a `WCS`, which is neither thread-safe nor exact when pickled.
    The header is empty for a cube that came without sky coordinates.
    """

    header: str
    shape: tuple[int, int]

    @classmethod
    def from_wcs(cls, wcs: WCS, shape: tuple[int, int]) -> Self:
        header = wcs.to_header(relax=True)
        return cls(header.tostring(), (int(shape[0]), int(shape[1])))

    def wcs(self) -> WCS:
        """A new `WCS`, the caller's own."""
        wcs = read_wcs(fits.Header.fromstring(self.header)) if self.header else WCS(naxis=2)
        wcs.array_shape = self.shape
        return wcs

    @property
    def pixel(self) -> float:
        """The side of a pixel in arcsec, or 1 without sky coordinates."""
        return float(np.sqrt(proj_plane_pixel_area(self.wcs())) * 3600) if self.header else 1.0

    def binned(self, factor: int) -> Self:
        """The grid of blocks of `factor` pixels a side, with the same lower left corner."""
        wcs = self.wcs()[::factor, ::factor]
        return self.from_wcs(wcs, (-(-self.shape[0] // factor), -(-self.shape[1] // factor)))

    def matches(self, other: "Grid") -> bool:
        """Whether each pixel is the same piece of sky in both, to a hundredth of its side."""
        if self.shape != other.shape or not (self.header and other.header):
            return self == other
        y, x = np.meshgrid([0.0, self.shape[0] - 1], [0.0, self.shape[1] - 1])
        return np.allclose(convert_pixels(self.wcs(), other.wcs(), x, y), (x, y), 0, 0.01)


def read_wcs(header: fits.Header) -> WCS:
    """Parse a header, without astropy's remarks on the old keywords that it brings up to date."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FITSFixedWarning)
        return WCS(header)


def convert_pixels(source: WCS, target: WCS, x: Array, y: Array) -> tuple[Array, Array]:
    """Carry pixel positions, counted from 0, through the sky. NaN where `target` has no place."""
    world = source.all_pix2world(x, y, 0)
    lon, lat = world[source.wcs.lng], world[source.wcs.lat]
    frames = wcs_to_celestial_frame(source), wcs_to_celestial_frame(target)
    if not frames[0].is_equivalent_frame(frames[1]):
        sky = SkyCoord(lon, lat, unit="deg", frame=frames[0])
        moved = sky.transform_to(frames[1], merge_attributes=False).spherical
        lon, lat = moved.lon.deg, moved.lat.deg
    world = (lon, lat) if target.wcs.lng == 0 else (lat, lon)
    new_x, new_y = target.all_world2pix(*world, 0, tolerance=1e-6, quiet=True)
    return new_x, new_y
