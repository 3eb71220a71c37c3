"""The other systems' job scripts, run by stand-ins for their commands."""

import os
import sys

import numpy as np
import pytest

import sift_dask as sift

SUBMIT = """#!{python}
import os, re, subprocess, sys
script = open(sys.argv[-1]).read() if len(sys.argv) > 1 else sys.stdin.read()
if line := re.search(r'^Arguments = "-c \\'(.*)\\'"$', script, re.M):
    script = line[1].replace("''", "'").replace('""', '"').replace("$(DOLLAR)", "$")
quiet = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print({answer!r} % subprocess.Popen(["sh", "-c", script], start_new_session=True, **quiet).pid)
"""
COMMANDS = {
    "pbs": ("qsub", "%d.server", "qdel"),
    "sge": ("qsub", 'Your job %d ("sift") has been submitted', "qdel"),
    "lsf": ("bsub", "Job <%d> is submitted to queue <normal>.", "bkill"),
    "htcondor": ("condor_submit", "1 job(s) submitted to cluster %d.", "condor_rm"),
}


@pytest.mark.parametrize("system", COMMANDS)
def test_its_script_starts_a_worker(system, events, counts, tmp_path, profile, monkeypatch):
    submit, answer, cancel = COMMANDS[system]
    (tmp_path / submit).write_text(SUBMIT.format(python=sys.executable, answer=answer))
    (tmp_path / cancel).write_text(
        f'#!/bin/bash\necho $1 >>{tmp_path}/cancelled\nkill -- -"${{1%.*}}"'
    )
    for name in (submit, cancel):
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    store = tmp_path / 'it\'s $(touch oops) "here".zarr'
    run = sift.cube(events, store, scheduler=profile(system, "max_jobs = 1"), quiet=True)
    np.testing.assert_array_equal(run["cube"].counts[: len(counts)], counts)
    assert len((tmp_path / "cancelled").read_text().split()) == 1
    assert not (tmp_path / "oops").exists()
