"""`sift demo`: whole workflows, on data that ship with the package or are simulated."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from sift_dask.core.errors import InputError

EVENTS = Path(__file__).parent.parent / "data" / "msh1552_events.fits.gz"
_SOURCES = 180


def demo(
    workflow: str = "segment", folder: str | os.PathLike[str] = "sift-demo", **options: Any
) -> xr.DataTree:
    """Run one demo into `folder`. Keywords go to its workflow.

    `segment` takes Chandra's view of the remnant MSH 15-52. `population` takes a simulated
    three-band survey of remnants in six classes, with three oddities among them.
    """
    store = Path(folder) / f"{workflow}.zarr"
    if workflow == "segment":
        from sift_dask.workflows.segment import segment

        return segment(EVENTS, store, **options)
    if workflow != "population":
        raise InputError(f"there is no demo {workflow!r}. Choose segment or population")
    from sift_dask.simulate.population import BEAMS, CLASSES, ODDITIES, survey
    from sift_dask.workflows.population import population

    tiles = Path(folder) / "survey"
    if not (tiles / "catalogue.csv").exists():
        survey(tiles, [*(CLASSES * _SOURCES)[: _SOURCES - len(ODDITIES)], *ODDITIES], seed=2024)
    bands = {name: tiles / f"{name}_*.fits" for name in BEAMS}
    return population(
        tiles / "catalogue.csv", store, **{"band": bands, "compare": "kind"} | options
    )
