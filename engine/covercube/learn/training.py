"""The one training loop. It needs only torch and NumPy, so it runs on a bare GPU machine."""

import io
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from covercube.core.errors import CovercubeError
from covercube.core.logs import log

Net = TypeVar("Net", bound=nn.Module)

Arrays = Mapping[str, NDArray[Any]]
Batch = Mapping[str, Tensor]

_LOG_EVERY = 15.0
_THREADS = torch.get_num_threads()
_RANDOM_STATE = threading.Lock()  # torch's is one a process, so two trainings at once would not repeat


class Checkpoint(Protocol):
    """A file that holds an unfinished training. A `Location` is one."""

    def read(self) -> bytes | None: ...

    def write(self, data: bytes) -> None: ...


@dataclass(frozen=True)
class Lesson(Generic[Net]):
    """What to learn.

    `batches` gives one epoch, from its number (counted from 0) and a generator seeded for it; it must draw
    from no other. `validate` scores the network on held-out data, lower being better, and can move that data
    to the device with `feed`.
    """

    network: Callable[[], Net]
    optimiser: Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
    batches: Callable[[int, np.random.Generator], Iterable[Arrays]]
    loss: Callable[[Net, Batch], Tensor]
    validate: Callable[[Net], float]


@dataclass(frozen=True)
class Schedule:
    """How long to learn.

    Training stops after `patience` epochs without a better validation score. The learning rate is multiplied
    by `plateau_factor` after every `plateau` such epochs, and by `decay` after every epoch. `threads` is
    torch's share of the CPU; results repeat exactly for one seed and thread count.
    """

    epochs: int
    patience: int | None = None
    plateau: int | None = None
    plateau_factor: float = 0.5
    decay: float = 1.0
    seed: int = 0
    threads: int | None = None
    checkpoint_seconds: float = 10.0


@dataclass(frozen=True)
class Trained(Generic[Net]):
    """The network at its best epoch, ready to predict. Epoch 0 of `history` is the untrained network."""

    network: Net
    best_epoch: int
    history: list[dict[str, float]]
    seconds: float

    @property
    def score(self) -> float:
        return self.history[self.best_epoch]["validation"]

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        return {name: value.cpu().contiguous().numpy() for name, value in self.network.state_dict().items()}

    @property
    def summary(self) -> dict[str, Any]:
        """How the training went, as JSON."""
        fields = {"best_epoch": self.best_epoch, "seconds": self.seconds, "device": device_of(self.network).type}
        return {**fields, "history": self.history}


def train(lesson: Lesson[Net], schedule: Schedule, checkpoint: Checkpoint | None = None) -> Trained[Net]:
    """Fit a network, on CUDA where there is one.

    Given the checkpoint of an interrupted training, it ends as that one would have. The caller names the
    checkpoint after all that the lesson and the schedule depend on, and removes it afterwards.
    """
    with _RANDOM_STATE, cpu_threads(schedule.threads):
        torch.manual_seed(schedule.seed)
        run = _Run(lesson, schedule)
        if checkpoint is not None and (data := checkpoint.read()):
            run.restore(data)
        else:
            run.assess(math.nan)
        saved = logged = time.monotonic()
        while not run.finished:
            run.assess(run.learn())
            if checkpoint is not None and time.monotonic() - saved >= schedule.checkpoint_seconds:
                checkpoint.write(run.dump())
                saved = time.monotonic()
            if time.monotonic() - logged > _LOG_EVERY:
                logged = time.monotonic()
                log.info("epoch %(epoch)d: loss %(loss).4g, validation %(validation).4g", run.history[-1])
        run.network.load_state_dict(run.best)
        return Trained(run.network.eval(), run.best_epoch, run.history, run.history[-1]["seconds"])


class _Run(Generic[Net]):
    """The state of a training between two epochs."""

    def __init__(self, lesson: Lesson[Net], schedule: Schedule) -> None:
        self.lesson, self.schedule, self.device = lesson, schedule, best_device()
        self.network = place(lesson.network(), self.device)
        self.optimiser = lesson.optimiser([p for p in self.network.parameters() if p.requires_grad])
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.best_epoch = 0
        self.started = time.monotonic()

    @property
    def stalled(self) -> int:
        return len(self.history) - 1 - self.best_epoch

    @property
    def finished(self) -> bool:
        return len(self.history) > self.schedule.epochs or self.stalled >= (self.schedule.patience or math.inf)

    def learn(self) -> float:
        """Run one epoch, and return its mean loss. Its random numbers depend on nothing that came before."""
        epoch = len(self.history) - 1
        rng = np.random.default_rng([self.schedule.seed, epoch])
        torch.manual_seed(int(rng.integers(2**63)))
        self.network.train()
        total, count = torch.zeros((), device=self.device), 0  # summed on the device, which then never waits
        for batch in feed(self.lesson.batches(epoch, rng), self.network):
            self.optimiser.zero_grad()
            with mixed_precision(self.device):
                loss = self.lesson.loss(self.network, batch)
            loss.backward()
            self.optimiser.step()
            total, count = total + loss.detach(), count + 1
        if not count:
            raise CovercubeError("There is nothing to train on: no window holds enough valid pixels.")
        if not math.isfinite(mean := float(total) / count):
            raise CovercubeError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate.")
        return mean

    def assess(self, loss: float) -> None:
        """Score the network, keep it if it is the best yet, and set the next epoch's learning rate."""
        with torch.no_grad(), mixed_precision(self.device):
            score = float(self.lesson.validate(self.network.eval()))
        epoch, rate, seconds = len(self.history), self.optimiser.param_groups[0]["lr"], time.monotonic() - self.started
        self.history.append({"epoch": epoch, "loss": loss, "validation": score, "rate": rate, "seconds": seconds})
        best = self.history[self.best_epoch]["validation"]
        if score < best or math.isnan(best) or not epoch:
            self.best_epoch = epoch
            self.best = {name: value.detach().clone() for name, value in self.network.state_dict().items()}
        plateau = self.schedule.plateau and self.stalled and self.stalled % self.schedule.plateau == 0
        for group in self.optimiser.param_groups:
            group["lr"] *= (self.schedule.plateau_factor if plateau else 1) * (self.schedule.decay if epoch else 1)

    def dump(self) -> bytes:
        state = self.network.state_dict(), self.optimiser.state_dict(), self.best, self.best_epoch, self.history
        torch.save(state, data := io.BytesIO())
        return data.getvalue()

    def restore(self, data: bytes) -> None:
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        weights, moments, self.best, self.best_epoch, self.history = state
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict(moments)
        self.started -= self.history[-1]["seconds"]


def feed(batches: Iterable[Arrays], network: nn.Module) -> Iterator[Batch]:
    """The batches as tensors on the network's device. For a GPU, a thread prepares each while the last is used."""
    device = device_of(network)
    tensors = ({name: torch.from_numpy(array) for name, array in batch.items()} for batch in batches)
    if device.type == "cpu":
        yield from tensors
        return
    pinned = ({name: tensor.pin_memory() for name, tensor in batch.items()} for batch in tensors)
    with ThreadPoolExecutor(1, "prefetch") as thread:  # a thread, since a forked process hangs on an open store
        coming = thread.submit(next, pinned, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, pinned, None)
            yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def place(network: Net, device: torch.device) -> Net:
    """Move a network to a device. Tensor cores want channels last."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 on a GPU that has it. It has float32's range, so the loss needs no scaling."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled)


@contextmanager
def cpu_threads(count: int | None) -> Iterator[None]:
    """Set how many threads torch uses for the calling thread's work, up to the number that it started with."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(count or _THREADS, _THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(before)
