"""Events to a stored cube with astropy and a histogram: histogram.py numpy|fast EVENTS STORE."""

import sys

import numpy as np
import zarr
from astropy.io import fits
from zarr.codecs import BloscCodec, Crc32cCodec

method, source, store = sys.argv[1:]
events = fits.getdata(source, "EVENTS")
columns = [events[name].astype(np.float64) for name in ("pi", "y", "x")]
spans = [(0.5, 1024.5)] + [
    (0.5 + 8 * ((c.min() - 0.5) // 8), 0.5 + 8 * ((c.max() - 0.5) // 8 + 1)) for c in columns[1:]
]
bins = [1024] + [round((high - low) / 8) for low, high in spans[1:]]
if method == "fast":
    import fast_histogram

    counts = fast_histogram.histogramdd(tuple(columns), bins, spans)
else:
    counts = np.histogramdd(columns, bins, spans)[0]
zarr.create_array(
    store,
    data=counts.astype(np.int32),
    chunks=(256, 64, 64),
    compressors=[BloscCodec(cname="lz4", shuffle="shuffle"), Crc32cCodec()],
)
