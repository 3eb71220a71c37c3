import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import sift_dask as sift
from sift_dask import cli
from sift_dask.simulate.observations import acis_columns, write_events
from sift_dask.simulate.remnant import remnant

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real observations."""
    if "SIFT_TEST_DATA" not in os.environ:
        pytest.skip("SIFT_TEST_DATA does not name the folder of real observations")
    return Path(os.environ["SIFT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def scene():
    return remnant(600, seed=7, size=48)


@pytest.fixture(scope="session")
def counts(scene):
    return scene.observe(7)


@pytest.fixture(scope="session")
def events(counts, tmp_path_factory):
    """A simulated remnant's event file. Tests must not change it."""
    return write_events(tmp_path_factory.mktemp("events") / "remnant.fits", acis_columns(counts, 7))


@pytest.fixture(scope="session")
def segmented(events, tmp_path_factory):
    """The store of `events`, with its report. Tests must not change it."""
    store = tmp_path_factory.mktemp("segmented") / "run.zarr"
    sift.segment(events, store, quiet=True)
    return store


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.zarr"


@pytest.fixture
def few_events(tmp_path):
    """Writes an ACIS file of events at sky pixels (x, y), in channel `pi`."""

    def write(x, y, pi=100, name="events.fits", **cards):
        x, y, pi = np.broadcast_arrays(np.atleast_1d(x), y, pi)
        columns = {"x": x.astype("f8"), "y": y.astype("f8"), "pi": pi.astype("i4")}
        (tmp_path / name).unlink(missing_ok=True)
        return write_events(tmp_path / name, columns, **cards)

    return write


@pytest.fixture
def command(capsys):
    """Runs `sift`, and returns its status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def browse():
    """Opens a page in headless Chromium. Any script error or further request fails the test."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(path):
            page = browser.new_page(offline=True)
            page.on("pageerror", faults.append)
            page.on(
                "request",
                lambda r: (
                    r.url.startswith(("data:", "blob:", path.as_uri())) or faults.append(r.url)
                ),
            )
            page.goto(path.as_uri())
            return page

        yield open_page
        browser.close()
    assert not faults
