"""Errors that a user can mend. Each message names the file, the cause and the remedy."""


class SiftError(Exception):
    """The base of every error that the command line reports without a traceback."""


class InputError(SiftError, ValueError):
    """A file or a setting cannot be used."""


class StoreError(SiftError):
    """A store is missing, damaged, busy or made from other files."""


class ComputeError(SiftError):
    """Workers cannot be had, or keep dying. What was finished is kept."""
