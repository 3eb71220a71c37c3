"""`python -m sift_dask` is `sift`."""

from sift_dask.cli import main

if __name__ == "__main__":
    main()
