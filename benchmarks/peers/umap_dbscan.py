"""umap-learn on every core, then scikit-learn's DBSCAN: umap_dbscan.py VECTORS LABELS."""

import sys

import numpy as np
from sklearn.cluster import DBSCAN
from umap import UMAP

layout = UMAP().fit_transform(np.load(sys.argv[1]))
np.save(sys.argv[2], DBSCAN(0.2, min_samples=10, n_jobs=-1).fit_predict(layout))
