"""The `encoder` and `embedding` products of `sift population`."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from dask.utils import format_time

from sift_dask.clustering.ratios import ratio_weights
from sift_dask.core.arrays import Array, several_from_blocks
from sift_dask.core.errors import InputError
from sift_dask.core.schema import PRODUCTS
from sift_dask.models import encoder as networks
from sift_dask.models.cae import EPOCHS
from sift_dask.models.encoder import Design, Encoder, Trained
from sift_dask.models.scaling import Scaled
from sift_dask.models.settings import EncoderSettings
from sift_dask.models.stored import as_dataset, encoder_of
from sift_dask.store.checkpoint import CheckpointFile
from sift_dask.workflows.options import PopulationOptions
from sift_dask.workflows.run import Context

MIN_SOURCES = 3
SAMPLE_VALUES = 2**25
"""The networks learn from at most this many pixels: 2,730 sources of three bands at 64 x 64."""


def learn_encoder(options: PopulationOptions, name: str, context: Context) -> xr.Dataset:
    cutouts, settings = context.products["cutouts"], options.part(EncoderSettings)
    design = Design.of(settings, cutouts.sizes["band"], cutouts.sizes["x"])
    scaled = _sample(cutouts, design, name, settings.seed)
    if design.paper:
        seconds = context.engine.call(
            partial(networks.epoch_seconds, design, scaled, settings), "timing an epoch"
        )
        epochs = settings.epochs or EPOCHS
        context.engine.reporter.say(
            f"  {epochs:,} epochs will take about {format_time(seconds * epochs)}. Training "
            "resumes "
            "if it is stopped, and --epochs shortens it."
        )
    seeds = np.random.SeedSequence(settings.seed).generate_state(
        1 if design.paper else networks.NETWORKS
    )
    jobs = [
        partial(
            _train, design, scaled, settings.model_copy(update={"seed": int(seed)}), context.scratch
        )
        for seed in seeds
    ]
    trained = context.engine.call_each(jobs, "training")
    encoder = Encoder(
        design, np.stack([each.weights for each in trained]), networks.typical_ratio(scaled)
    )
    weigh = (
        partial(ratio_weights, seed=settings.seed) if settings.ratios and not design.paper else None
    )
    losses = np.stack([each.losses for each in trained])
    product = as_dataset(encoder.fitted(scaled, weigh)).assign(
        loss=(("network", "epoch"), losses[:, 0]),
        validation_loss=(("network", "epoch"), losses[:, 1]),
    )
    made = {key: getattr(options, key) for key in ("size", "side", "find_compact")} | {
        "target_beam": cutouts.attrs["beam"] or "none"
    }
    return product.assign_coords(band=cutouts.band.values).assign_attrs(
        cutouts=made, backend={"device": trained[0].device}
    )


def embed(options: PopulationOptions, name: str, context: Context) -> xr.Dataset:
    cutouts, product = context.products["cutouts"], context.products["encoder"]
    _usable(cutouts, name, 1)
    outputs = {
        "latent": ((product.sizes["dim"],), np.float32),
        "baseline": ((product.sizes["axis"],), np.float32),
        "reconstruction_error": ((), np.float32),
        "masked_fraction": ((), np.float32),
    }
    embedder = _Embedder(encoder_of(product), {key: shape for key, (shape, _) in outputs.items()})
    arrays = several_from_blocks(
        embedder, [cutouts[key].data for key in ("flux", "compact", "usable")], outputs
    )
    variables = {
        key: (PRODUCTS["embedding"][key].dims.split(), array) for key, array in arrays.items()
    }
    space = [f"encoder {hashlib.sha256(embedder.encoder.weights.tobytes()).hexdigest()[:8]}"]
    coords = {
        key: each.variable.compute()
        for key, each in cutouts.coords.items()
        if key in ("source", "ra", "dec") or "column" in each.attrs
    }
    return xr.Dataset(variables, coords, {"space": space}).assign(weights=product.weights.variable)


def _train(
    design: Design,
    scaled: Scaled,
    settings: EncoderSettings,
    scratch: Path,
    progress: Callable[[int, int], None],
) -> Trained:
    checkpoint = CheckpointFile(scratch / f"network-{settings.seed}.npz")
    return networks.train_network(design, scaled, settings, checkpoint, progress)


def _usable(cutouts: xr.Dataset, name: str, least: int) -> Array:
    usable = np.flatnonzero(cutouts.usable.values)
    if len(usable) < least:
        reasons, counts = np.unique(cutouts.status.values.tolist(), return_counts=True)
        listed = ", ".join(
            f"{count} {reason}" for reason, count in zip(reasons, counts, strict=True)
        )
        raise InputError(
            f"{name}: {len(usable)} sources are usable ({listed}), and this run takes at least "
            f"{least}. Check the positions, sizes and bands with sift cutouts"
        )
    return usable


def _sample(cutouts: xr.Dataset, design: Design, name: str, seed: int) -> Scaled:
    usable = _usable(cutouts, name, MIN_SOURCES)
    most = max(MIN_SOURCES, SAMPLE_VALUES // (design.bands * design.size**2))
    chosen = (
        cutouts[["flux", "compact"]]
        .isel(source=np.sort(np.random.default_rng(seed).permutation(usable)[:most]))
        .compute()
    )
    return design.scale(chosen.flux.values, chosen.compact.values)


@dataclass(frozen=True)
class _Embedder:
    encoder: Encoder
    shapes: dict[str, tuple[int, ...]]

    def __call__(self, flux: Array, compact: Array, usable: Array) -> dict[str, Array]:
        outputs = {
            key: np.full((len(flux), *shape), np.nan, np.float32)
            for key, shape in self.shapes.items()
        }
        if usable.any():
            for key, values in self.encoder.embed(flux[usable], compact[usable]).items():
                outputs[key][usable] = values
        return outputs
