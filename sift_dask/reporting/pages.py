"""Which report a store gets."""

from collections.abc import Callable

import xarray as xr

from sift_dask.core.errors import InputError
from sift_dask.reporting.page import Page
from sift_dask.reporting.segment_page import segment_page
from sift_dask.reporting.survey import cutouts_page, mosaic_page

_PAGES: dict[str, Callable[[xr.DataTree, str], Page]] = {
    "spectra": segment_page,
    "cutouts": cutouts_page,
    "mosaic": mosaic_page,
}
"""By a workflow's last product; the longer workflows first."""


def last_product(run: xr.DataTree, store: str) -> str:
    """The furthest product that has a report."""
    for name in _PAGES:
        if name in run.children:
            return name
    raise InputError(f"{store} has nothing to report on yet. Run sift segment, cutouts or mosaic")


def page_of(run: xr.DataTree, store: str, product: str | None = None) -> Page:
    return _PAGES[product or last_product(run, store)](run, store)
