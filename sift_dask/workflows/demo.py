"""`sift demo`: a whole workflow on data that ship with the package."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from sift_dask.workflows.segment import segment

EVENTS = Path(__file__).parent.parent / "data" / "msh1552_events.fits.gz"


def demo(folder: str | os.PathLike[str] = "sift-demo", **options: Any) -> xr.DataTree:
    """Segment Chandra's view of the remnant MSH 15-52 into `folder`. Keywords go to `segment`."""
    return segment(EVENTS, Path(folder) / "segment.zarr", **options)
