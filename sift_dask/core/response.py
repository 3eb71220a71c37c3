"""An instrument's response: from photons by energy to counts by channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import sparse

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError
from sift_dask.core.products import SpectralAxis


@dataclass(frozen=True)
class Response:
    name: str
    photons: SpectralAxis
    area: Array
    """In cm2, for each bin of `photons`."""
    matrix: sparse.csr_array
    """(photon bin, channel). Its rows need not add up to 1."""
    channels: SpectralAxis

    @property
    def full(self) -> sparse.csr_array:
        """With the area in it."""
        return sparse.csr_array(sparse.diags_array(self.area) @ self.matrix)

    def as_dataset(self) -> xr.Dataset:
        entries = self.matrix.tocoo()
        variables = {
            "area": ("photon", self.area),
            "photon_lo": ("photon", self.photons.low),
            "photon_hi": ("photon", self.photons.high),
            "matrix": ("entry", entries.data),
            "row": ("entry", entries.coords[0]),
            "column": ("entry", entries.coords[1]),
        }
        return xr.Dataset(variables, self.channels.coords(), {"name": self.name})

    @classmethod
    def of(cls, product: xr.Dataset) -> "Response":
        own, shape = product.compute(), (product.sizes["photon"], product.sizes["energy"])
        matrix = sparse.csr_array(
            (own.matrix.values.astype(float), (own.row.values, own.column.values)), shape
        )
        photons = SpectralAxis(own.photon_lo.values, own.photon_hi.values)
        return cls(own.attrs["name"], photons, own.area.values, matrix, SpectralAxis.of(own))


def combine(responses: Sequence[Response], seconds: Sequence[float]) -> Response:
    """The response of several observations added together: their mean, weighted by exposure."""
    first = responses[0]
    for other in responses[1:]:
        check_channels(other, first.channels, first.name)
        if not other.photons.matches(first.photons):
            raise InputError(
                f"{other.name} and {first.name} have different energy grids. Make them with one "
                "grid"
            )
    weights = np.array(seconds) / np.sum(seconds)
    area = weights @ np.array([each.area for each in responses])
    share = np.divide(1, area, out=np.zeros_like(area), where=area > 0)
    matrix = sparse.diags_array(share) @ sum(
        float(weight) * each.full for weight, each in zip(weights, responses, strict=True)
    )
    name = ", ".join(dict.fromkeys(each.name for each in responses))
    return Response(name, first.photons, area, sparse.csr_array(matrix), first.channels)


def check_channels(response: Response, channels: SpectralAxis, name: str) -> None:
    """One channel out of step would shift every line by thousands of km/s."""
    own = response.channels
    if len(own.low) != len(channels.low):
        cause = f"{len(own.low):,} channels, and {name} has {len(channels.low):,}"
    elif np.any(
        np.abs(own.high - channels.high)[:-1]
        > 0.3 * np.abs(channels.high - channels.low)[:-1] + 1e-6
    ):
        cause = f"channels at other energies than those of {name}"
    else:
        return
    raise InputError(
        f"{response.name} has {cause}. Give a response that was made for these channels"
    )
