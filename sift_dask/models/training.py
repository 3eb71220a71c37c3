"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.nadam import nadam

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError

CHECKPOINT_SECONDS = 2.0

Loss = Callable[[Tensor, torch.Generator], Tensor]
"""The mean loss of the examples with these indices."""


class Checkpoint(Protocol):
    def load(self) -> dict[str, Array] | None: ...

    def save(self, state: dict[str, Array]) -> None: ...


@dataclass(frozen=True)
class Plan:
    epochs: int
    batch: int
    rate: float
    optimiser: Literal["adam", "nadam"] = "adam"
    one_cycle: bool = False
    """Whether the rate rises to its value and then falls away."""


@dataclass(frozen=True)
class Watch:
    """How a run is kept and followed."""

    checkpoint: Checkpoint | None = None
    progress: Callable[[int, int], None] = lambda done, total: None


def choose_device(requested: str, *, worthwhile: bool) -> torch.device:
    """`auto` takes a GPU where there is one and the network is large enough to gain from it."""
    if requested == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: torch finds no GPU here. Use --device cpu")
    wanted = requested == "cuda" or (requested == "auto" and worthwhile)
    return torch.device("cuda" if wanted and torch.cuda.is_available() else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks are quickest on one thread, and then give the same numbers everywhere."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def train(
    network: nn.Module,
    loss: Loss,
    split: tuple[Tensor, Tensor],
    plan: Plan,
    *,
    seed: int,
    watch: Watch,
) -> Array:
    """Train in place on the first indices of `split`; return both losses, as (2, epoch).

    Each epoch draws from its own seed, so a resumed run ends as an undisturbed one does.
    """
    training, validation = split
    optimiser = _Optimiser(network, plan)
    history = np.full((2, plan.epochs), np.nan, np.float32)
    if watch.checkpoint and (state := watch.checkpoint.load()):
        history = state.pop("history")
        optimiser.restore(state)
    steps = math.ceil(len(training) / plan.batch)
    generator, saved = torch.Generator(training.device), time.monotonic()
    for epoch in range(int(np.isfinite(history[0]).sum()), plan.epochs):
        generator.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
        order = training[torch.randperm(len(training), generator=generator, device=training.device)]
        total = torch.zeros((), device=training.device)
        for step, batch in enumerate(order.split(plan.batch), epoch * steps):
            value = loss(batch, generator)
            optimiser.step(value, _rate(plan, (step + 0.5) / (plan.epochs * steps)))
            total += value.detach() * len(batch)
        with torch.no_grad():
            held_out = sum(loss(part, generator) * len(part) for part in validation.split(8192))
        history[:, epoch] = float(total) / len(training), float(held_out) / len(validation)
        if not np.isfinite(history[:, epoch]).all():
            raise FloatingPointError(f"the loss is not finite in epoch {epoch + 1}")
        if watch.checkpoint and (
            time.monotonic() - saved > CHECKPOINT_SECONDS or epoch + 1 == plan.epochs
        ):
            watch.checkpoint.save({"history": history, **optimiser.state()})
            saved = time.monotonic()
        watch.progress(epoch + 1, plan.epochs)
    return history


def weights_of(network: nn.Module) -> Array:
    """All parameters, end to end."""
    return nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()


def load_weights(network: nn.Module, weights: Array) -> None:
    """The inverse of `weights_of`."""
    nn.utils.vector_to_parameters(torch.tensor(weights), network.parameters())


def initialise(network: nn.Module, seed: int) -> None:
    """Glorot weights and zero biases, without touching torch's global random state."""
    generator = torch.Generator().manual_seed(seed)
    for parameter in network.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter, generator=generator)
        else:
            nn.init.zeros_(parameter)


def _rate(plan: Plan, done: float) -> float:
    if not plan.one_cycle:
        return plan.rate
    rise = 0.2
    return plan.rate * (
        done / rise if done < rise else math.cos((done - rise) / (1 - rise) * math.pi / 2) ** 2
    )


class _Optimiser:
    """torch's optimisers as functions, on all parameters as one vector.

    Their classes import torch's compiler, which takes longer than the default VAE trains.
    """

    def __init__(self, network: nn.Module, plan: Plan) -> None:
        self._kind = plan.optimiser
        self._parameters = list(network.parameters())
        flat = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(flat, self._parameters)
        self._state = {
            "weights": flat,
            "mean": torch.zeros_like(flat),
            "square": torch.zeros_like(flat),
            "step": torch.zeros((), device=flat.device if self._kind == "adam" else "cpu"),
            "momentum": torch.ones(()),
        }

    def step(self, loss: Tensor, rate: float) -> None:
        gradient = torch.cat([g.reshape(-1) for g in torch.autograd.grad(loss, self._parameters)])
        weights, mean, square, step, momentum = ([each] for each in self._state.values())
        shared: dict[str, Any] = {
            "beta1": 0.9,
            "beta2": 0.999,
            "lr": rate,
            "weight_decay": 0.0,
            "eps": 1e-8,
        }
        with torch.no_grad():
            if self._kind == "nadam":
                nadam(
                    weights,
                    [gradient],
                    mean,
                    square,
                    momentum,
                    step,
                    momentum_decay=0.004,
                    foreach=False,
                    **shared,
                )
            else:
                adam(
                    weights,
                    [gradient],
                    mean,
                    square,
                    [],
                    step,
                    fused=True,
                    amsgrad=False,
                    maximize=False,
                    **shared,
                )

    def state(self) -> dict[str, Array]:
        return {name: each.cpu().numpy() for name, each in self._state.items()}

    def restore(self, state: dict[str, Array]) -> None:
        for name, each in self._state.items():
            each.copy_(torch.from_numpy(state[name]))
