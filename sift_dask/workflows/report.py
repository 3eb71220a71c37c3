"""`sift report`: the page beside a store, and its figures as files."""

import os
from pathlib import Path

import xarray as xr

from sift_dask.compute.progress import Reporter
from sift_dask.core.errors import InputError
from sift_dask.core.files import replacing
from sift_dask.store.provenance import digest
from sift_dask.store.reading import open_store

FIGURE_FORMATS = ("png", "pdf")
_MARK = '<meta name="generator" content="sift_dask'
_HEAD_BYTES = 1024


def report(
    store: str | os.PathLike[str],
    *,
    figures: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a store's report again and, into the folder `figures`, each figure as PNG and PDF."""
    check_report_path(store, overwrite=overwrite)
    run = open_store(store)
    if figures is not None:
        from sift_dask.reporting.pages import page_of

        Path(figures).mkdir(parents=True, exist_ok=True)
        for panel in page_of(run, os.fspath(store)).panels:
            panel.save(*(Path(figures) / f"{panel.name}.{kind}" for kind in FIGURE_FORMATS))
    _write(store, run, None)
    return report_path(store)


def report_path(store: str | os.PathLike[str]) -> Path:
    """`run.zarr` gives `run.html`: beside it, or in the working folder for a URL."""
    location = os.fspath(store).rstrip("/")
    path = Path(Path(location).name) if "://" in location else Path(location).resolve()
    return path.with_name(path.name.removesuffix(".zarr") + ".html")


def check_report_path(store: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Refuse to write over a page of the user's own."""
    path = report_path(store)
    if path.exists() and not overwrite and _MARK not in _head(path):
        raise InputError(
            f"{path} exists and is not a sift report. Move it, choose another -o, or use "
            "--overwrite"
        )


def refresh_report(root: Path, run: xr.DataTree, product: str, *, quiet: bool) -> None:
    """Write the report about `product`, unless the one that is there is the same."""
    reporter, path = Reporter(quiet=quiet), report_path(root)
    if path.exists() and f'"{_stamp(run, product)}"' in _head(path):
        reporter.say("report: up to date")
        return
    reporter.say("report: drawing")
    _write(root, run, product)


def _write(store: str | os.PathLike[str], run: xr.DataTree, product: str | None) -> None:
    from sift_dask.reporting.pages import last_product, page_of

    product = product or last_product(run, os.fspath(store))
    page = page_of(run, os.fspath(store), product)
    with replacing(report_path(store)) as partial:
        partial.write_text(page.html(_stamp(run, product)), encoding="utf-8")


def _stamp(run: xr.DataTree, product: str) -> str:
    keys = [each.provenance[name] for each in run.children.values() for name in ("key", "created")]
    return f"sift_dask {digest([product, keys])}"


def _head(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_BYTES)
