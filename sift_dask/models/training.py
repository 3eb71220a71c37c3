"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.nadam import nadam

from sift_dask.core.arrays import Array
from sift_dask.core.errors import InputError

CHECKPOINT_SECONDS = 2.0

N = TypeVar("N", bound=nn.Module)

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
    optimiser: Literal["adam", "amsgrad", "nadam"] = "adam"
    one_cycle: bool = False
    """Whether the rate rises to its value and then falls away."""
    weight_decay: float = 0.0
    even_batches: bool = False
    """Whether an epoch's batches share its examples evenly, rather than the last being short."""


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
def threads(count: int) -> Iterator[None]:
    """Sums depend on the number of threads, so it is set here and never by the scheduler."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for convolutions and products, where the hardware has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device.type))


@cache
def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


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

    The second indices are held out; with none, their loss is NaN.

    Each epoch draws from its own seed, so a resumed run ends as an undisturbed one does.
    """
    training, validation = split
    optimiser = _Optimiser(network, plan)
    history = np.full((2, plan.epochs), np.nan, np.float32)
    if watch.checkpoint and (state := watch.checkpoint.load()):
        history = state.pop("history")
        optimiser.restore(state)
    steps = math.ceil(len(training) / plan.batch)
    generator, due = torch.Generator(training.device), time.monotonic() + CHECKPOINT_SECONDS
    for epoch in range(int(np.isfinite(history[0]).sum()), plan.epochs):
        generator.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
        order = training[torch.randperm(len(training), generator=generator, device=training.device)]
        total = torch.zeros((), device=training.device)
        network.train()
        for step, batch in enumerate(
            order.tensor_split(steps) if plan.even_batches else order.split(plan.batch),
            epoch * steps,
        ):
            value = loss(batch, generator)
            optimiser.step(value, _rate(plan, (step + 0.5) / (plan.epochs * steps)))
            total += value.detach() * len(batch)
        network.eval()
        history[0, epoch] = float(total) / len(training)
        if len(validation):
            with torch.no_grad():
                parts = validation.split(16 * plan.batch)
                history[1, epoch] = sum(
                    float(loss(part, generator)) * len(part) for part in parts
                ) / len(validation)
        if not np.isfinite(history[0, epoch]):
            raise FloatingPointError(f"the loss is not finite in epoch {epoch + 1}")
        if watch.checkpoint and (time.monotonic() > due or epoch + 1 == plan.epochs):
            before = time.monotonic()
            watch.checkpoint.save({"history": history, **optimiser.state()})
            # A large network is saved less often, so that saving stays a fiftieth of the time.
            due = before + CHECKPOINT_SECONDS * max(1, 25 * (time.monotonic() - before))
        watch.progress(epoch + 1, plan.epochs)
    network.eval()
    return history


def weights_of(network: nn.Module) -> Array:
    """All parameters and running statistics, end to end."""
    return (
        torch.cat([each.reshape(-1).float() for each in network.state_dict().values()])
        .cpu()
        .numpy()
    )


def load_weights(network: nn.Module, weights: Array) -> None:
    """The inverse of `weights_of`. It leaves the network ready to apply."""
    state = list(network.state_dict().values())
    for each, stored in zip(
        state, torch.tensor(weights).split([each.numel() for each in state]), strict=True
    ):
        each.copy_(stored.view(each.shape))
    network.eval()


def new_network(build: Callable[[], N], seed: int = 0) -> N:
    """With Glorot weights and zero biases, and without touching torch's global random state."""
    with torch.device("meta"):
        network = build()
    generator = torch.Generator().manual_seed(seed)
    for module in network.to_empty(device="cpu").modules():
        if isinstance(module, nn.BatchNorm2d):
            module.reset_parameters()
        elif isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(module.weight, generator=generator)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return network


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
        self._plan = plan
        self._parameters = list(network.parameters())
        flat = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(flat, self._parameters)
        self._state = {
            "weights": flat,
            **{name: torch.zeros_like(flat) for name in ("mean", "square", "largest")},
            "step": torch.zeros((), device="cpu" if plan.optimiser == "nadam" else flat.device),
            "momentum": torch.ones(()),
        }
        self._buffers = dict(network.named_buffers())

    def step(self, loss: Tensor, rate: float) -> None:
        gradient = [torch.cat([g.reshape(-1) for g in torch.autograd.grad(loss, self._parameters)])]
        weights, mean, square, largest, step, momentum = ([each] for each in self._state.values())
        options: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "lr": rate}
        options |= {"weight_decay": self._plan.weight_decay, "decoupled_weight_decay": True}
        with torch.no_grad():
            if self._plan.optimiser == "nadam":
                options |= {"momentum_decay": 0.004, "foreach": False}
                nadam(weights, gradient, mean, square, momentum, step, **options)
            else:
                amsgrad = self._plan.optimiser == "amsgrad"
                options |= {"fused": True, "amsgrad": amsgrad, "maximize": False}
                adam(weights, gradient, mean, square, largest * amsgrad, step, **options)

    def state(self) -> dict[str, Array]:
        return {name: each.cpu().numpy() for name, each in (self._state | self._buffers).items()}

    def restore(self, state: dict[str, Array]) -> None:
        for name, each in (self._state | self._buffers).items():
            each.copy_(torch.from_numpy(state[name]))
