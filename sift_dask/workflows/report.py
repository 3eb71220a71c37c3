"""`sift report`: the page beside a store, and its figures as files."""

import os
from pathlib import Path

from sift_dask.compute.progress import Reporter
from sift_dask.core.errors import InputError
from sift_dask.core.files import replacing
from sift_dask.store.reading import finished_products, open_store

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
    from sift_dask.reporting.pages import page_of

    page, path = page_of(open_store(store), os.fspath(store)), report_path(store)
    check_report_path(store, overwrite=overwrite)
    with replacing(path) as partial:
        partial.write_text(page.html(_stamp(store)), encoding="utf-8")
    if figures is not None:
        Path(figures).mkdir(parents=True, exist_ok=True)
        for panel in page.panels:
            panel.save(*(Path(figures) / f"{panel.name}.{kind}" for kind in FIGURE_FORMATS))
    return path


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


def refresh_report(root: Path, *, quiet: bool) -> None:
    """Write the report, unless the one that is there shows these very products."""
    reporter, path = Reporter(quiet=quiet), report_path(root)
    if path.exists() and _stamp(root) in _head(path):
        reporter.say("report: up to date")
        return
    reporter.say("report: drawing")
    report(root, overwrite=True)


def _stamp(store: str | os.PathLike[str]) -> str:
    products = finished_products(os.fspath(store)).values()
    return "sift_dask " + " ".join(attrs["provenance"]["key"] for attrs in products)


def _head(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_HEAD_BYTES)
