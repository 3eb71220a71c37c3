"""`sift population` and `sift cluster`: from cutouts, or any vectors, to clusters."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from sift_dask.clustering.settings import GPU_SAMPLE, SAMPLE
from sift_dask.compute.devices import has_cuml
from sift_dask.compute.engine import Engine
from sift_dask.core.errors import InputError
from sift_dask.core.products import find_column
from sift_dask.models.settings import EncoderSettings
from sift_dask.store.layout import is_store
from sift_dask.store.provenance import Input
from sift_dask.store.reading import open_product, open_store, product_input
from sift_dask.store.writer import DATA_ROLE
from sift_dask.workflows.dry_run import Cost
from sift_dask.workflows.estimates import cluster_costs, embedding_costs
from sift_dask.workflows.options import ClusterOptions, PopulationOptions
from sift_dask.workflows.run import Context, Step, run_workflow
from sift_dask.workflows.survey import cutout_costs, cutout_steps

if TYPE_CHECKING:
    from sift_dask.clustering.libraries import Library

_CUML_SOURCES = 20_000


def population(
    catalog: str | os.PathLike[str], store: str | os.PathLike[str], **options: Any
) -> xr.DataTree:
    """Find which sources of a catalogue look alike across bands, and write the explorer.

    The keywords are those of `sift population`. Returns the store as a lazy tree.
    """
    settings, path = PopulationOptions.parse(options), Path(catalog).expanduser()
    trained = None if settings.model is None else open_product_of(str(settings.model), "encoder")
    if trained is not None:
        settings = _like_the_model(settings, trained)
    steps, sources = cutout_steps(
        path, settings, paper=settings.method == "paper", column=settings.compare
    )

    def from_embedding(function: str) -> Any:
        # Only a step that has to run imports torch.
        return lambda context: getattr(_embedding_module(), function)(settings, str(path), context)

    if trained is None:
        values = settings.part(EncoderSettings).model_dump(mode="json")
        encoder = Step(
            "encoder", from_embedding("learn_encoder"), values, after=["cutouts"], gpu=True
        )
    else:
        encoder = _copied(str(settings.model), "encoder")
    embedding = Step(
        "embedding", from_embedding("embed"), {}, after=["cutouts", "encoder"], gpu=True
    )

    def estimate(scratch: Path) -> dict[str, Cost]:
        costs = cutout_costs(sources, settings) | embedding_costs(sources, settings)
        return costs | cluster_costs(
            sources, settings.latent or 64, costs["cutouts"].tasks, settings
        )

    return run_workflow(
        store,
        [*steps, encoder, embedding, *_cluster_steps(settings, str(path), ["cutouts"])],
        settings,
        estimate,
    )


def cluster(vectors: Any, store: str | os.PathLike[str], **options: Any) -> xr.DataTree:
    """Cluster any embeddings: a .npy, Parquet or Zarr path, or an array with one row a source.

    The keywords are those of `sift cluster`. Returns the store as a lazy tree.
    """
    from sift_dask.formats.vectors import PARQUET, as_vectors, read_vectors

    settings = ClusterOptions.parse(options)
    if not isinstance(vectors, str | os.PathLike):
        name, token = Path("the array"), tokenize(vectors)
        source = Input(role=DATA_ROLE, path=f"array {token[:8]}", fingerprint=f"token:{token}")
        read = partial(
            as_vectors, name, vectors if hasattr(vectors, "dtype") else np.asarray(vectors)
        )
    elif is_store(str(name := Path(vectors).expanduser())):
        source = product_input(DATA_ROLE, str(name), "embedding")
        read = partial(_latents_of, str(name.resolve()))
    else:
        source, read = Input.of(DATA_ROLE, name), partial(read_vectors, name, settings.compare)

    def build(context: Context) -> xr.Dataset:
        embedding = read()
        if settings.compare:
            find_column(embedding, settings.compare, str(name))
        return embedding

    def estimate(scratch: Path) -> dict[str, Cost]:
        latent = read().latent.data
        copy = Cost(latent.npartitions, disk=latent.nbytes + 100 * len(latent))
        return {"embedding": copy} | cluster_costs(
            len(latent), latent.shape[1], copy.tasks, settings
        )

    return run_workflow(
        store,
        [
            Step(
                "embedding",
                build,
                {"compare": settings.compare} if name.suffix.lower() in PARQUET else {},
                [source],
            ),
            *_cluster_steps(settings, str(name), []),
        ],
        settings,
        estimate,
    )


def similar(store: str | os.PathLike[str], source: str | int, count: int = 10) -> xr.Dataset:
    """The `count` sources nearest to one in the embedding, with their `distance` and `label`."""
    run = open_store(store)
    if "clusters" not in run.children:
        raise InputError(f"{store} has no clusters. Run sift population or sift cluster first")
    latent, names = (
        run["embedding"].latent,
        np.array(run["embedding"].source.values.tolist(), str),
    )
    rows = np.flatnonzero(names == str(source))
    if not len(rows) or latent[rows[0]].isnull().any():
        raise InputError(
            f"{store} has no usable source named {source}. Export its clusters to see the names"
        )
    if len(rows) > 1:
        raise InputError(
            f"{store} has {len(rows)} sources named {source}. Give them distinct names"
        )
    distance = np.sqrt(((latent - latent[rows[0]]) ** 2).sum("dim", skipna=False).values)
    distance[rows[0]] = np.nan
    order = np.argsort(distance)[: min(max(count, 0), int(np.isfinite(distance).sum()))]
    found = run["clusters"].to_dataset()[["label"]].isel(source=order)
    return (
        found.assign(distance=("source", distance[order]))
        .assign_coords(source=names[order])
        .compute()
    )


def open_product_of(store: str, name: str) -> xr.Dataset:
    """One product of another store."""
    return open_product(f"{product_input('model', store, name).path}/{name}")


def _embedding_module() -> Any:
    from sift_dask.workflows import embedding

    return embedding


def _latents_of(store: str) -> xr.Dataset:
    embedding = open_product_of(store, "embedding")
    return (
        embedding[["latent"]]
        .drop_attrs(deep=False)
        .assign_attrs(space=embedding.attrs.get("space", []))
    )


def _copied(store: str, name: str) -> Step:
    return Step(
        name,
        lambda _: open_product_of(store, name).compute(),
        {},
        [product_input("model", store, name)],
    )


def _like_the_model(settings: PopulationOptions, encoder: xr.Dataset) -> PopulationOptions:
    """New cutouts are made as the model's were, unless the user says otherwise."""
    bands, made = encoder.band.values.tolist(), encoder.attrs["cutouts"]
    if set(settings.band) != set(bands):
        raise InputError(
            f"{settings.model} was trained on the bands {', '.join(bands)}. Give --band for each, "
            "by those names"
        )
    made = made | {"method": encoder.attrs["design"]["method"]}
    for name in ("size", "side", "method"):
        if name in settings.model_fields_set and getattr(settings, name) != made[name]:
            raise InputError(
                f"{settings.model} was trained with --{name} {made[name]}. Drop --{name}"
            )
    if "target_beam" in settings.model_fields_set:
        raise InputError(f"{settings.model} brings its own beam. Drop --target-beam")
    unset = {name: value for name, value in made.items() if name not in settings.model_fields_set}
    if isinstance(unset.get("target_beam"), list):
        unset["target_beam"] = tuple(unset["target_beam"])
    return settings.model_copy(
        update=unset | {"band": {name: settings.band[name] for name in bands}}
    )


def _library(settings: ClusterOptions, sources: int, engine: Engine) -> tuple["Library", Engine]:
    """cuML takes longer to import than the CPU takes over a small sample."""
    from sift_dask.clustering.libraries import Cuml, Library

    only_use = settings.device == "cuda" and not isinstance(settings, PopulationOptions)
    worthwhile = min(sources, settings.sample or sources) >= _CUML_SOURCES
    if only_use or (worthwhile and (engine.name != "threads" or has_cuml())):
        place = engine.place(settings.device)
        if place.gpus and place.engine.ask(has_cuml):
            return Cuml(), place.engine
        if only_use:
            raise InputError(
                "--device cuda: clustering on a GPU needs cuML. Install this package's extra gpu, "
                "or use --device cpu"
            )
    return Library(), engine


def _cluster_steps(
    settings: PopulationOptions | ClusterOptions, name: str, after: list[str]
) -> list[Step]:
    def find(context: Context) -> xr.Dataset:
        from sift_dask.clustering.structure import find_structure

        embedding = context.products["embedding"]
        library, engine = _library(settings, embedding.sizes["source"], context.engine)
        on_gpu = library.name == "cuml"
        return find_structure(
            embedding,
            name,
            library,
            method=settings.method,
            sample_size=settings.sample or (GPU_SAMPLE if on_gpu else SAMPLE),
            seed=settings.seed,
            map=engine.map,
        ).assign_attrs(backend={"device": "cuda", "library": "cuml"} if on_gpu else {})

    def assign(context: Context) -> xr.Dataset:
        from sift_dask.clustering.structure import assign_clusters

        embedding, structure = context.products["embedding"], context.products["structure"]
        if embedding.sizes["dim"] != structure.sizes["dim"]:
            raise InputError(
                f"{name} has {embedding.sizes['dim']} dimensions, and the model "
                f"{structure.sizes['dim']}. Give vectors of its kind"
            )
        given, learned = embedding.attrs.get("space"), structure.attrs["space"]
        if given and learned and given != learned:
            ours, theirs = next(
                pair for pair in zip(given, learned, strict=False) if pair[0] != pair[1]
            )
            raise InputError(
                f"{name} has {ours} where the model has {theirs}. Give vectors of its kind, in "
                "its order"
            )
        clusters = assign_clusters(embedding, structure, settings.experiment)
        if "cutouts" in context.products:
            clusters = clusters.assign(
                status=context.products["cutouts"].status.variable,
                masked_fraction=embedding.masked_fraction.variable,
            )
        compare = settings.compare and find_column(embedding, settings.compare, name)
        return clusters.assign_attrs(compare=compare or "", placed=settings.model is not None)

    structure = Step(
        "structure",
        find,
        settings.model_dump(include={"method", "seed", "sample"}, exclude_none=True),
        after=["embedding"],
        gpu=True,
    )
    if settings.model is not None:
        structure = _copied(str(settings.model), "structure")
    values = {"experiment": settings.experiment, "compare": settings.compare}
    return [structure, Step("clusters", assign, values, after=[*after, "embedding", "structure"])]
