"""Silence a library's warnings, from any thread."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_FILTERS = threading.RLock()
"""The filters are the whole process's, so one thread's leaving would undo another's."""


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    with _FILTERS, warnings.catch_warnings(action="ignore", category=category):
        yield
