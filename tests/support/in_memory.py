"""A plugin that keeps the files of `make test` in memory, where there is room and no TMPDIR is set.

A run makes thousands of databases and syncs each commit. Tests kill processes and never the
machine, so they cannot tell whether a sync reached a disk.
"""

import os
import shutil
import tempfile

import pytest

_MEMORY = "/dev/shm"
_ROOM_BYTES = 2**30  # a container often has only 64 MiB
_HAS_FAILED = pytest.StashKey[bool]()


def pytest_configure():
    if os.environ.get("TMPDIR") or not os.access(_MEMORY, os.W_OK):
        return
    runs_programs = not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    if runs_programs and shutil.disk_usage(_MEMORY).free > _ROOM_BYTES:
        tempfile.tempdir = _MEMORY


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Empty the folder of a test that passed.

    Pytest's own setting removes it, and gives its name to the next test. Python would then take
    that test's modules for those that it has read before.
    """
    report = yield
    if report.failed:
        item.stash[_HAS_FAILED] = True
    folder = item.funcargs.get("tmp_path")
    if folder and report.when == "teardown" and _HAS_FAILED not in item.stash:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    return report
