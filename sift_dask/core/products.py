"""Every variable of every product, declared once. The store checks them on write."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from sift_dask.core.grid import Grid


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


_EXPOSURE = {
    "exposure": Variable("y x", "float32", None, "Exposure, summed over the inputs"),
    "live_time": Variable("y x", "float32", None, "Time on the detector, without vignetting"),
}
_CATEGORY = {"category": Variable("category", "int16", "1", "Number, from faint to bright")}

PRODUCTS: dict[str, dict[str, Variable]] = {
    "cube": {
        "counts": Variable("energy y x", "int32", "count", "Photons, summed over the inputs"),
        "intensity": Variable("energy y x", "float32", None, "Values that are not counts"),
        "spectrum": Variable("energy", "float64", None, "Sum over the whole field"),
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
}


def conform(product: str, dataset: xr.Dataset) -> xr.Dataset:
    """Give each variable its declared type, unit and meaning; raise on any that is undeclared."""
    variables = {}
    for name, variable in dataset.variables.items():
        declared = PRODUCTS[product][str(name).replace("spectral", "energy")]
        dims = " ".join(map(str, variable.dims)).replace("spectral", "energy")
        if dims != declared.dims:
            raise TypeError(f"{product}/{name} has dimensions ({dims}), not ({declared.dims})")
        units = declared.units or variable.attrs["units"]
        attrs = {**variable.attrs, "units": units, "long_name": declared.meaning}
        data = variable.data.astype(declared.dtype, casting="same_kind", copy=False)
        variables[name] = xr.Variable(variable.dims, data, attrs)
    coords = {name: variables.pop(name) for name in dataset.coords}
    shape = {"shape": list(grid_of(dataset).shape)} if "wcs" in dataset.attrs else {}
    return xr.Dataset(variables, coords, dataset.attrs | shape)


def values_of(dataset: xr.Dataset) -> xr.DataArray:
    """A product's `counts` or, where it has none, its `intensity`."""
    return dataset["counts" if "counts" in dataset else "intensity"]


def grid_of(dataset: xr.Dataset) -> Grid:
    """The grid of a product that lies on the sky."""
    return Grid(dataset.attrs["wcs"], (dataset.sizes["y"], dataset.sizes["x"]))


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

    def coords(self, dim: str | None = None) -> dict[str, xr.Variable]:
        """The centres and edges, as coordinates along `dim`."""
        dim = dim or self.name
        return {
            self.name: xr.Variable(dim, self.centre, {"units": self.units, "kind": self.kind}),
            f"{self.name}_lo": xr.Variable(dim, self.low, {"units": self.units}),
            f"{self.name}_hi": xr.Variable(dim, self.high, {"units": self.units}),
        }
