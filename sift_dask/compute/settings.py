"""Where a run computes. None of this changes its result."""

from sift_dask.core.settings import Settings


class ComputeSettings(Settings):
    scheduler: str | None = None
    """`threads`, `local` (a cluster of processes) or a scheduler's address. By default the active
    `distributed.Client`, else threads."""
    quiet: bool = False
    """Show no progress and no summary."""
