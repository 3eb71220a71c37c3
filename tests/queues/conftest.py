"""These tests start workers, and run under `make test-slurm`."""

import os
import subprocess
import time

import pytest


@pytest.fixture
def profile(tmp_path):
    """Writes a profile whose jobs have one core, on loopback."""

    def write(system="slurm", rest=""):
        path = tmp_path / "site.toml"
        path.write_text(
            f'system = "{system}"\ninterface = "lo"\nwait = "90s"\nlog_directory = "logs"\n'
            f'cores = 1\nmemory = "2GB"\nwalltime = "20min"\n{rest}'
        )
        return path

    return write


@pytest.fixture
def until():
    def wait(condition):
        for _ in range(900):
            if found := condition():
                return found
            time.sleep(0.1)
        pytest.fail("it never happened")

    return wait


@pytest.fixture
def squeue(until):
    """Lists Slurm's jobs. None may be left when the test ends."""
    if "SLURM_CONF" not in os.environ:
        pytest.fail("run these through make test-slurm, which starts a Slurm of their own")

    def jobs(*options):
        command = ["squeue", "--noheader", "--format=%i", *options]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()

    yield jobs
    assert not jobs("--states=PENDING,RUNNING")
    until(lambda: not jobs())
