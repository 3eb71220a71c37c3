"""What a user would write without sift_dask, each run as a process of its own."""
