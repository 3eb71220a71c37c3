"""What a finished command prints."""

import shlex
from collections.abc import Iterator
from typing import Any

import xarray as xr

from sift_dask.reporting import summary
from sift_dask.workflows.report import report_path


def print_summary(run: xr.DataTree, store: str, options: dict[str, Any]) -> None:
    if run.children and not options.get("quiet"):
        print("\n".join(_lines(run, store, report=options.get("report", True))))


def _lines(run: xr.DataTree, store: str, *, report: bool) -> Iterator[str]:
    cube = run["cube"].to_dataset()
    yield summary.cube_summary(cube)
    yield from filter(None, [summary.event_tally(cube), *summary.cube_remarks(cube)])
    if "spectra" not in run.children:
        yield (
            f"Next: sift segment, with the same inputs and flags; or sift info {shlex.quote(store)}"
        )
        return
    yield summary.segment_summary(run)
    yield from summary.segment_remarks(run)
    yield "No lines are fitted: that needs responses (ARF and RMF)."
    if report:
        yield f"Next: open {report_path(store)}"
    yield (
        f"{'  or:' if report else 'Next:'} sift export {shlex.quote(store)} segments/label "
        "labels.fits"
    )
