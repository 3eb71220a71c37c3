"""How well the categories match the truth, beside the paper's method, PCA and k-means.

Scores are adjusted Rand indices over the source pixels. The method was tuned on seeds below 100.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import sift_dask as sift
from benchmarks.measure import DATA_VARIABLE, SIFT, process, target
from sift_dask.simulate.observations import as_cube
from sift_dask.simulate.remnant import KNOT, Scene, blank_field, one_spectrum, remnant

SEEDS = range(101, 107)
TARGETS = {20: 0.70, 200: 0.94, 1500: 0.99}
MSH = "xray/events/chandra_msh1552_obs754_evt2.fits"


def segment(scene: Scene, seed: int, folder: Path, **options: Any) -> xr.DataTree:
    cube = as_cube(scene.observe(seed))
    return sift.segment(
        cube, folder / "run.zarr", overwrite=True, quiet=True, report=False, **options
    )


def peers(scene: Scene, seed: int, bands: np.ndarray) -> dict[str, np.ndarray]:
    """Labels of the source pixels, from methods that are told the outline and the classes."""
    source = scene.label > 0
    counts = bands[:, source].T
    shapes = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    components = PCA(4, random_state=0).fit_transform(shapes)
    sky = (scene.brightness[0] / scene.brightness.sum(axis=0))[source][:, None]
    photons, inside = scene.observe(seed)[:, source].T, scene.spectra[0] > 0
    odds = [
        (photons[:, inside] * np.log((1 - sky) * own[inside] + sky * scene.spectra[0, inside])).sum(
            axis=1
        )
        + np.log(np.mean(scene.label == k))
        for k, own in enumerate(scene.spectra[1:], 1)
    ]
    return {
        "PCA and GMM": GaussianMixture(5, random_state=0).fit_predict(components),
        "k-means": KMeans(5, n_init=3, random_state=0).fit_predict(shapes),
        "Bayes' rule, told the spectra": np.argmax(odds, axis=0),
    }


def accuracy(folder: Path) -> None:
    for counts, least in TARGETS.items():
        scores: dict[str, list[float]] = {}
        knots, claimed, right = [], [], []
        for seed in SEEDS:
            scene = remnant(counts, seed=seed)
            source, run = scene.label > 0, segment(scene, seed, folder)
            truth, label = scene.label[source], run["segments"].label.values[source]
            labels = {"sift": label, **peers(scene, seed, run["bands"].counts.values)}
            named = np.array(
                [
                    np.bincount(truth[label == k], minlength=1).argmax()
                    for k in range(label.max() + 1)
                ]
            )
            knots.append(KNOT in named)
            claimed.append(run["segments"].responsibility.max("category").values[source].mean())
            right.append(np.mean(named[label] == truth))
            if seed == SEEDS[0]:
                for name, options in {
                    "sift, no neighbours": {"neighbours": False},
                    "the paper's method": {"method": "paper"},
                }.items():
                    labels[name] = segment(scene, seed, folder, **options)["segments"].label.values[
                        source
                    ]
            for name, each in labels.items():
                scores.setdefault(name, []).append(adjusted_rand_score(truth, each))
        print(f"\n{counts} counts a pixel")
        for name, each in scores.items():
            print(f"  {name:30} {np.mean(each):.3f}  (worst {min(each):.3f} of {len(each)})")
        print(
            f"  knot found {sum(knots)} times; responsibility {np.mean(claimed):.3f}, right "
            f"{np.mean(right):.3f}"
        )
        target("  mean index", np.mean(scores["sift"]), least=least)


def nulls(folder: Path) -> None:
    def sources(scene: Scene, seed: int) -> int:
        segments = segment(scene, seed, folder)["segments"]
        return int(segments.sizes["category"] - (segments.background_category == 0))

    cases = list(zip(TARGETS, SEEDS, strict=False))
    one = [sources(one_spectrum(counts, seed=seed), seed) for counts, seed in cases]
    target("\nsource categories from one spectrum", max(one), least=1, most=1)
    target(
        "source categories in a blank field",
        max(sources(blank_field(c / 20), s) for c, s in cases),
        most=0,
    )
    target(
        "source categories with a PSF, of 5",
        sources(remnant(1500, seed=101, psf=1), 101),
        least=5,
        most=5,
    )


def real_remnant(folder: Path, events: Path) -> None:
    labels = []
    for seed in (101, 102):
        store = folder / f"msh{seed}.zarr"
        cost = process(
            [*SIFT, "segment", events, "-o", store, "--seed", seed, "--quiet"], store, repeats=1
        )
        labels.append(sift.open(store)["segments"].label.values)
        target(
            f"MSH 15-52, with its report, in seconds ({cost.gigabytes:.2f} GB)",
            cost.seconds,
            most=10,
        )
    source = (labels[0] > 0) | (labels[1] > 0)
    target(
        "two seeds' agreement", adjusted_rand_score(*(each[source] for each in labels)), least=0.8
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if DATA_VARIABLE in os.environ:
            real_remnant(Path(scratch), Path(os.environ[DATA_VARIABLE]) / MSH)
        else:
            print(f"{DATA_VARIABLE} is not set, so MSH 15-52 is left out", file=sys.stderr)
        accuracy(Path(scratch))
        nulls(Path(scratch))


if __name__ == "__main__":
    main()
