"""Runs a saved network inside a tile task."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, cast

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from covercube.learn.files import ModelFile
from covercube.learn.training import Net, best_device, cpu_threads, device_of, mixed_precision, place

_LOADING = threading.Lock()


def load_network(
    model: ModelFile, build: Callable[[Mapping[str, Any]], Net], *, prefix: str = "", cpu: bool = False
) -> Net:
    """The saved network, loaded once a process. `build` is a top-level function of the model's description.

    The names of its weights start with `prefix`. It goes to the GPU if there is one, unless `cpu` says that it is
    too small to gain.
    """
    with _LOADING:
        return cast(Net, _load(model, build, prefix, cpu))


@lru_cache(maxsize=32)
def _load(model: ModelFile, build: Callable[[Mapping[str, Any]], nn.Module], prefix: str, cpu: bool) -> nn.Module:
    with torch.device("meta"):  # no weights are drawn, so a training in another thread keeps its random numbers
        network = build(model.description)
    weights = model.weights
    network.load_state_dict({name: torch.tensor(weights[prefix + name]) for name in network.state_dict()}, assign=True)
    return place(network, torch.device("cpu") if cpu else best_device()).eval()


@contextmanager
def predicting(network: nn.Module, *, exact: bool = False) -> Iterator[Callable[[NDArray[Any]], Tensor]]:
    """No gradients and one CPU thread, since Dask owns the others. Gives a function from array to input tensor.

    A GPU works in mixed precision unless `exact` is set.
    """
    device = device_of(network)
    with cpu_threads(1), torch.inference_mode(), mixed_precision(torch.device("cpu") if exact else device):
        yield lambda array: torch.from_numpy(array).to(device)


def to_array(output: Tensor) -> NDArray[Any]:
    return output.float().cpu().numpy()
