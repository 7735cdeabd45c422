"""ConvLSTM and PredRNN, as the ground cover paper uses them: a window of images in, one period out."""

import shutil
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from covercube.forecast.networks.cells import ConvLSTMCell, SpatiotemporalCell, likeness

DECOUPLING = 0.1
"""The weight of PredRNN's decoupling loss."""

State = tuple[Tensor, ...]


class Recurrent(nn.Module):
    """Reads each period's targets, their gap masks and the drivers, and predicts the next period's targets.

    `scaling` holds each layer's minimum and span, and `usual` the value that stands in for each missing driver.
    Windows are (batch, period, layer, y, x) in physical units, targets first, with NaN for gaps.
    """

    scaling: Tensor
    usual: Tensor

    def __init__(self, targets: int, drivers: int, filters: int, states: int, batch_norm: bool) -> None:
        super().__init__()
        self.targets, self.filters, self.states = targets, filters, states
        self.channels = -(-(2 * targets + drivers) // 8) * 8  # tensor cores take channels in eights
        self.head = nn.Sequential(nn.Conv2d(filters, targets, 1), *([nn.BatchNorm2d(targets)] if batch_norm else []))
        self.register_buffer("scaling", torch.stack([torch.zeros(targets + drivers), torch.ones(targets + drivers)]))
        self.register_buffer("usual", torch.zeros(drivers))

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        """The top hidden state, the whole state, and a penalty to add to the loss."""
        raise NotImplementedError

    def scaled(self, window: Tensor) -> Tensor:
        minimum, span = self.scaling[..., None, None].unbind()
        usual = pad(self.usual, (self.targets, 0), value=torch.nan)[:, None, None]
        return (torch.where(window.isnan(), usual, window) - minimum) / span

    def unscaled(self, predictions: Tensor) -> Tensor:
        minimum, span = self.scaling[:, : self.targets, None, None].unbind()
        return predictions * span + minimum

    def forward(self, window: Tensor, shown: Tensor, *, fused: bool = False) -> tuple[Tensor, Tensor]:
        """Predictions of periods 1 onward from a scaled window, and the mean penalty.

        Where `shown` (batch, period) is false, the network is fed its own last prediction, with no gaps, in place
        of the targets. With `fused`, a GPU runs compiled steps.
        """
        step = _compiled(type(self).step) if fused and window.is_cuda and shutil.which("gcc") else type(self).step
        device = window.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else window.dtype
        layout = torch.channels_last if fused else torch.contiguous_format
        gaps, values = window[:, :, : self.targets].isnan(), window.nan_to_num().to(dtype)
        blank = values.new_zeros(len(window), self.filters, *window.shape[-2:]).contiguous(memory_format=layout)
        state = tuple(blank.clone().requires_grad_(torch.is_grad_enabled()) for _ in range(self.states))
        predictions, penalties = [values[:, 0, : self.targets].float().requires_grad_(torch.is_grad_enabled())], []
        for period in range(window.shape[1] - 1):
            true = shown[:, period, None, None, None]
            targets = torch.where(true, values[:, period, : self.targets], predictions[-1].to(dtype))
            frame = torch.cat([targets, (gaps[:, period] & true).to(dtype), values[:, period, self.targets :]], 1)
            frame = pad(frame, (0, 0, 0, 0, 0, self.channels - frame.shape[1])).contiguous(memory_format=layout)
            hidden, state, penalty = step(self, frame, state)
            with torch.autocast(device, enabled=False):  # bfloat16 would round cover to half a point
                predictions.append(self.head(hidden.float()))
            penalties.append(penalty)
        return torch.stack(predictions[1:], 1), torch.stack(penalties).mean()

    def loss(self, window: Tensor, shown: Tensor, *, fused: bool = True) -> Tensor:
        """The mean squared error over the observed pixels of periods 1 onward, plus the penalty."""
        window = self.scaled(window)
        predictions, penalty = self.forward(window, shown, fused=fused)
        return masked_mse(predictions, window[:, 1:, : self.targets]) + penalty


class ConvLSTM(Recurrent):
    def __init__(self, targets: int, drivers: int, layers: int, filters: int, kernel: int, batch_norm: bool) -> None:
        super().__init__(targets, drivers, filters, 2 * layers, batch_norm)
        self.cells = nn.ModuleList(
            ConvLSTMCell(filters if n else self.channels, filters, kernel) for n in range(layers)
        )

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        after: State = ()
        for layer, cell in enumerate(self.cells):
            after += cell(after[-2] if layer else frame, *state[2 * layer : 2 * layer + 2])
        return after[-2], after, frame.new_zeros((), dtype=torch.float32)


class PredRNN(Recurrent):
    """The last of its states is the memory, which zigzags: up the layers, then back to the first a period later."""

    def __init__(self, targets: int, drivers: int, layers: int, filters: int, kernel: int, batch_norm: bool) -> None:
        super().__init__(targets, drivers, filters, 2 * layers + 1, batch_norm)
        sizes = [self.channels] + [filters] * (layers - 1)
        self.cells = nn.ModuleList(SpatiotemporalCell(size, filters, kernel) for size in sizes)
        self.adapter = nn.Conv2d(filters, filters, 1, bias=False)

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State, Tensor]:
        after: State = ()
        hidden, memory, penalty = frame, state[-1], frame.new_zeros((), dtype=torch.float32)
        for layer, unit in enumerate(self.cells):
            hidden, cell, memory, to_cell, to_memory = unit(hidden, *state[2 * layer : 2 * layer + 2], memory)
            after += hidden, cell
            if self.training:
                penalty = penalty + likeness(self.adapter(to_cell), self.adapter(to_memory))
        return hidden, (*after, memory), penalty * (DECOUPLING / len(self.cells))


def masked_mse(predictions: Tensor, truth: Tensor) -> Tensor:
    seen = ~truth.isnan()
    return ((predictions - truth.nan_to_num()) * seen).square().sum() / seen.sum().clamp(min=1)


@cache
def _compiled(step: Any) -> Any:
    """One period at a time: the gates' arithmetic fuses, and compiling takes seconds rather than minutes."""
    return torch.compile(step, dynamic=False)
