"""Every variable of every product, declared once. The store checks them on write."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from astropy.wcs import WCS

from sift_dask.core.errors import InputError
from sift_dask.core.grid import Grid
from sift_dask.core.sky import named_frame, upright_wcs, vectors


class Variable(NamedTuple):
    """`units` is None where the data decide, and the stage then sets it."""

    dims: str
    dtype: str
    units: str | None
    meaning: str


SPECTRAL_DIMS = ("energy", "spectral")
"""A spectral axis is `energy` in keV or, for velocities and the like, `spectral`."""


def _spectral_axis(dim: str, what: str) -> dict[str, Variable]:
    return {
        "energy": Variable(dim, "float64", None, f"Centre of the {what}"),
        "energy_lo": Variable(dim, "float64", None, f"Lower edge of the {what}"),
        "energy_hi": Variable(dim, "float64", None, f"Upper edge of the {what}"),
    }


_PIXELS = {
    "y": Variable("y", "int32", "pixel", "Row, counted from 0"),
    "x": Variable("x", "int32", "pixel", "Column, counted from 0"),
}
_EXPOSURE = {
    **_PIXELS,
    "exposure": Variable("y x", "float32", None, "Exposure, summed over the inputs"),
    "live_time": Variable("y x", "float32", None, "Time on the detector, without vignetting"),
}
_CATEGORY = {"category": Variable("category", "int16", "1", "Number, from faint to bright")}

_BANDS = {
    **_PIXELS,
    "band": Variable("band", "str", "1", "The band's name"),
    "unit": Variable("band", "str", "1", "Its unit, which may be arbitrary"),
    "beam_major": Variable("band [energy]", "float64", "arcsec", "FWHM; NaN if unknown or varying"),
    "beam_minor": Variable("band [energy]", "float64", "arcsec", "FWHM across that"),
    "beam_angle": Variable("band [energy]", "float64", "deg", "From the grid's north through east"),
}
_SOURCES = {
    "source": Variable("source", "str", "1", "The source's name"),
    "ra": Variable("source", "float64", "deg", "Right ascension, ICRS"),
    "dec": Variable("source", "float64", "deg", "Declination, ICRS"),
}

PRODUCTS: dict[str, dict[str, Variable]] = {
    "cube": {
        "counts": Variable("energy y x", "int32", "count", "Photons, summed over the inputs"),
        "intensity": Variable("energy y x", "float32", None, "Values that are not counts"),
        "spectrum": Variable("energy", "float64", None, "Sum over the whole field"),
        "usable": Variable("energy", "bool", "1", "False for a channel that is widely blank"),
        **_EXPOSURE,
        **_spectral_axis("energy", "channel"),
    },
    "bands": {
        "counts": Variable("band y x", "int32", "count", "Photons in the band"),
        "intensity": Variable("band y x", "float32", None, "Mean of the band's channels"),
        "observed": Variable("y x", "bool", "1", "Whether the pixel is exposed and whole"),
        **_EXPOSURE,
        **_spectral_axis("band", "band"),
    },
    "model": {
        "weights": Variable("weight", "float32", "1", "The VAE's parameters, end to end"),
        "input_scale": Variable("constant band", "float64", "1", "Constants of the VAE's input"),
        "loss": Variable("latent_size epoch", "float32", "nat", "Training loss a pixel"),
        "validation_loss": Variable("latent_size epoch", "float32", "nat", "Held-out loss"),
        "latent_size": Variable("latent_size", "int16", "1", "Latent sizes that were trained"),
        "score": Variable("trial", "float64", "nat", "Merit of each number of categories"),
        "trial": Variable("trial", "int16", "1", "Numbers of categories that were tried"),
        "shape": Variable("category band", "float64", "1", "Spectral shape, less the background"),
        "background_shape": Variable("band", "float64", "1", "Spectral shape of the background"),
        "gradient": Variable("category other", "bool", "1", "Pairs that are steps of a gradient"),
        "mixture_weight": Variable("category", "float64", "1", "Share of the pixels"),
        "mixture_mean": Variable("category dim", "float64", "1", "Centre in the latent space"),
        "mixture_covariance": Variable("category dim dim2", "float64", "1", "Spread about it"),
        **_CATEGORY,
        **_spectral_axis("band", "band"),
    },
    "segments": {
        "label": Variable("y x", "int16", "1", "Category; -1 where nothing was observed"),
        "responsibility": Variable("category y x", "float32", "1", "Probability of the category"),
        "stability": Variable("y x", "float32", "1", "Share of resampled data with this label"),
        "latent": Variable("dim y x", "float32", "1", "The VAE's latent means"),
        **_PIXELS,
        **_CATEGORY,
    },
    "spectra": {
        "counts": Variable("category energy", "int64", "count", "Photons in the confident pixels"),
        "intensity": Variable("category energy", "float64", None, "Mean of the confident pixels"),
        "background": Variable("category energy", "float64", "count", "Background in those pixels"),
        "pixels": Variable("category", "int64", "pixel", "Number of confident pixels"),
        "area": Variable("category", "float64", None, "Their area on the sky"),
        "exposure": Variable("category", "float64", None, "Their mean exposure"),
        **_CATEGORY,
        **_spectral_axis("energy", "channel"),
    },
    "tiles": {
        "band": Variable("tile", "str", "1", "The band that the tile belongs to"),
        "path": Variable("tile", "str", "1", "Its file"),
        "ra": Variable("tile", "float64", "deg", "Right ascension of its centre, ICRS"),
        "dec": Variable("tile", "float64", "deg", "Declination of its centre"),
        "offset": Variable("tile", "float64", "MJy/sr", "Added to match the backgrounds"),
        "outline": Variable("tile point xyz", "float64", "1", "Its edge, as ICRS unit vectors"),
        "record": Variable("tile", "str", "1", "Its WCS, layout, scaling and beams, as JSON"),
    },
    "mosaic": {
        "intensity": Variable("band [energy] y x", "float32", None, "Surface brightness"),
        "coverage": Variable("band [energy] y x", "float32", "1", "Observed share of the pixel"),
        **_BANDS,
        **_spectral_axis("energy", "channel"),
    },
    "cutouts": {
        "flux": Variable("source band y x", "float32", "Jy/pixel", "Before any scaling or masking"),
        "coverage": Variable("source band y x", "float32", "1", "Observed share of the pixel"),
        "compact": Variable("source band y x", "bool", "1", "Compact sources, and users' masks"),
        "status": Variable("source", "str", "1", "ok, or why the source is flagged"),
        "usable": Variable("source", "bool", "1", "Whether it is resolved, and mostly observed"),
        **_SOURCES,
        "radius": Variable("source", "float64", "arcsec", "The source's radius"),
        "pixel_scale": Variable("source", "float64", "arcsec", "The side of a pixel"),
        **_BANDS,
    },
}


def conform(product: str, dataset: xr.Dataset) -> xr.Dataset:
    """Give each variable its declared type, unit and meaning; raise on any that is undeclared.

    Only a user's catalogue brings variables of its own, marked by the attribute `column`.
    """
    dataset = dataset.assign_coords(
        {dim: np.arange(dataset.sizes[dim]) for dim in _PIXELS if dim in dataset.dims}
    )
    variables = {
        name: each if "column" in each.attrs else _conformed(product, str(name), each)
        for name, each in dataset.variables.items()
    }
    coords = {name: variables.pop(name) for name in dataset.coords}
    return xr.Dataset(variables, coords, dataset.attrs)


def _conformed(product: str, name: str, variable: xr.Variable) -> xr.Variable:
    declared = PRODUCTS[product][name.replace("spectral", "energy")]
    dims = " ".join(map(str, variable.dims)).replace("spectral", "energy")
    if dims not in (declared.dims.replace(" [energy]", each) for each in ("", " energy")):
        raise TypeError(f"{product}/{name} has dimensions ({dims}), not ({declared.dims})")
    units = declared.units or variable.attrs["units"]
    data = variable.data
    if declared.dtype != "str":
        data = data.astype(declared.dtype, casting="same_kind", copy=False)
    return xr.Variable(
        variable.dims, data, {**variable.attrs, "units": units, "long_name": declared.meaning}
    )


def cutout_wcs(ra: float, dec: float, pixel_scale: float, size: int, frame: str) -> WCS:
    """The grid of one cutout: TAN, centred on its source, with the frame's north up."""
    lon, lat = named_frame(frame).from_icrs(vectors(ra, dec))
    wcs = upright_wcs(frame, (float(lon), float(lat)), ((size + 1) / 2,) * 2, pixel_scale)
    wcs.array_shape = (size, size)
    return wcs


def values_of(dataset: xr.Dataset) -> xr.DataArray:
    """A product's `counts` or, where it has none, its `intensity`."""
    return dataset["counts" if "counts" in dataset else "intensity"]


def grid_of(dataset: xr.Dataset) -> Grid:
    """The grid of a product that lies on the sky, or of a regular part of one."""
    return part_of_grid(
        Grid(dataset.attrs["wcs"], (dataset.sizes["y"], dataset.sizes["x"])), dataset
    )


def part_of_grid(whole: Grid, part: xr.Dataset | xr.DataArray) -> Grid:
    """A stored product's `y` and `x` number its pixels, so they tell how it was sliced or
    binned."""
    if "y" not in part.coords or "x" not in part.coords:
        return whole
    axes = [np.atleast_1d(part[dim].values).astype(float) for dim in ("y", "x")]
    steps = [float(each[1] - each[0]) if len(each) > 1 else 1.0 for each in axes]
    if not all(np.allclose(np.diff(each), step) for each, step in zip(axes, steps, strict=True)):
        raise InputError("the pixels of this selection are unevenly spaced, so it has no WCS")
    return whole.sampled(
        (axes[0][0], axes[1][0]), (steps[0], steps[1]), (len(axes[0]), len(axes[1]))
    )


class SpectralAxis(NamedTuple):
    """Channels or bands, in rising order."""

    low: np.ndarray
    high: np.ndarray
    units: str = "keV"
    kind: str = "ENER"
    """The FITS axis type."""

    @classmethod
    def of(cls, dataset: xr.Dataset) -> "SpectralAxis":
        name = next(name for name in SPECTRAL_DIMS if name in dataset.coords)
        attrs = dataset[name].attrs
        low, high = dataset[f"{name}_lo"].values, dataset[f"{name}_hi"].values
        return cls(low, high, attrs["units"], attrs["kind"])

    @property
    def name(self) -> str:
        return "energy" if self.kind == "ENER" else "spectral"

    @property
    def centre(self) -> np.ndarray:
        return (self.low + self.high) / 2

    def matches(self, other: "SpectralAxis") -> bool:
        """Whether the channels are the same, to a hundredth of their width."""
        same = (self.kind, self.units, len(self.low)) == (other.kind, other.units, len(other.low))
        return same and bool(
            np.all(np.abs(self.low - other.low) <= np.abs(self.high - self.low) / 100)
        )

    def coords(self, dim: str | None = None) -> dict[str, xr.Variable]:
        """The centres and edges, as coordinates along `dim`."""
        dim = dim or self.name
        return {
            self.name: xr.Variable(dim, self.centre, {"units": self.units, "kind": self.kind}),
            f"{self.name}_lo": xr.Variable(dim, self.low, {"units": self.units}),
            f"{self.name}_hi": xr.Variable(dim, self.high, {"units": self.units}),
        }
