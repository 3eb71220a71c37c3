"""The commands. Each imports its workflow only when it runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import sift_dask as sift
from sift_dask.cli.flags import flags_of
from sift_dask.workflows.options import CubeOptions, RunOptions, SegmentOptions

app = App(
    name="sift",
    help="Data cubes for astronomers: segment X-ray observations by their spectra.",
    version=sift.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

Store = Annotated[str, Parameter(name=["--store", "-o"], help="The Zarr store to write.")]
Inputs = Annotated[list[str], Parameter(help="Event lists or cubes.", json_list=False)]


@app.command
@flags_of(SegmentOptions)
def segment(inputs: Inputs, /, *, store: Store, **options: Any) -> None:
    """Divide a field into categories of like spectra, and write a report."""
    from sift_dask.cli.summaries import print_summary

    print_summary(sift.segment(inputs, store, **options), store, options)


@app.command
@flags_of(CubeOptions)
def cube(inputs: Inputs, /, *, store: Store, **options: Any) -> None:
    """Bin event lists, or import a cube, into a store."""
    from sift_dask.cli.summaries import print_summary

    run = sift.cube(inputs, store, **options)
    print_summary(run.filter(lambda node: node.name == "cube"), store, options)


@app.command
def info(store: str, /) -> None:
    """List a store's products, with their shapes, sizes, state and provenance."""
    print(sift.info(store))


@app.command
def export(store: str, product: str, file: str, /, *, overwrite: bool = False) -> None:
    """Write a product to a file, in the format of its extension.

    Parameters
    ----------
    product
        PRODUCT, PRODUCT/VARIABLE or figures/NAME.
    file
        Ending in .fits, .csv or .ecsv; for a figure, in .png, .pdf or .svg.
    overwrite
        Replace the file if it exists.
    """
    print(f"Wrote {sift.export(store, product, file, overwrite=overwrite)}")


@app.command
def report(store: str, /, *, figures: str | None = None, overwrite: bool = False) -> None:
    """Write a store's report again.

    Parameters
    ----------
    figures
        A folder that gets each figure as PNG and PDF.
    overwrite
        Replace a page of that name that is not a report.
    """
    print(f"Wrote {sift.report(store, figures=figures, overwrite=overwrite)}")


@app.command
@flags_of(RunOptions)
def demo(
    workflow: Literal["segment"] = "segment",
    /,
    *,
    folder: Annotated[str, Parameter(name=["--folder", "-o"])] = "sift-demo",
    **options: Any,
) -> None:
    """Segment the Chandra observation of MSH 15-52 that ships with the package.

    Parameters
    ----------
    folder
        Where the store and the report go.
    """
    from sift_dask.cli.summaries import print_summary

    print_summary(sift.demo(folder, **options), str(Path(folder) / f"{workflow}.zarr"), options)
