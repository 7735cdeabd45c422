"""Recurrent cells over images. All states are (batch, filter, y, x).

The papers write a convolution for each input of each gate. Convolving the stacked inputs once gives the same
sums, and moves half as much through memory.
"""

import torch
from torch import Tensor, nn

_FORGET_BIAS = 1.0  # so that a new cell remembers


class ConvLSTMCell(nn.Module):
    """Shi et al. (2015), without the peephole terms, whose weights would tie it to one image size."""

    def __init__(self, channels: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(channels + filters, 4 * filters, kernel, padding=kernel // 2)

    def forward(self, image: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        keep, forget, new, out = self.gates(torch.cat([image, hidden], 1)).chunk(4, 1)
        cell = (forget + _FORGET_BIAS).sigmoid() * cell + keep.sigmoid() * new.tanh()
        return out.sigmoid() * cell.tanh(), cell


class SpatiotemporalCell(nn.Module):
    """PredRNN's cell (Wang et al. 2022): `cell` passes along time, and `memory` up through the layers."""

    def __init__(self, channels: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.temporal = nn.Conv2d(channels + filters, 4 * filters, kernel, padding=kernel // 2)
        self.spatial = nn.Conv2d(channels + filters, 3 * filters, kernel, padding=kernel // 2)
        self.peephole = nn.Conv2d(2 * filters, filters, kernel, padding=kernel // 2, bias=False)
        self.merge = nn.Conv2d(2 * filters, filters, 1, bias=False)

    def forward(self, image: Tensor, hidden: Tensor, cell: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
        """The new hidden state, cell and memory, then what was added to the cell and to the memory."""
        keep, forget, new, out = self.temporal(torch.cat([image, hidden], 1)).chunk(4, 1)
        to_cell = keep.sigmoid() * new.tanh()
        cell = (forget + _FORGET_BIAS).sigmoid() * cell + to_cell
        keep, forget, new = self.spatial(torch.cat([image, memory], 1)).chunk(3, 1)
        to_memory = keep.sigmoid() * new.tanh()
        memory = (forget + _FORGET_BIAS).sigmoid() * memory + to_memory
        both = torch.cat([cell, memory], 1)
        return (out + self.peephole(both)).sigmoid() * self.merge(both).tanh(), cell, memory, to_cell, to_memory


def likeness(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute cosine between the same channel of two images. PredRNN's decoupling loss."""
    first, second = first.float(), second.float()
    lengths = first.square().sum((2, 3)) * second.square().sum((2, 3))
    return ((first * second).sum((2, 3)).abs() * (lengths + 1e-24).rsqrt()).mean()
