"""The default model's network: a committee of small GRUs, each of which adjusts a blend of simple forecasts."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_UNITS = 6
_HIDDEN = 12


class Committee(nn.Module):
    """Each member is fitted without a quarter of the years, so together they score every period as held-out data.

    The members run side by side as batched matrix products, with pixels on the last axis of everything.
    """

    def __init__(self, leads: int, series: int, traits: int, terms: int, members: int) -> None:
        super().__init__()
        self.members = members
        self.read = _weights(members * 3 * _UNITS, series)
        self.recall = _weights(members, 3 * _UNITS, _UNITS)
        self.gate_bias = _weights(members * 3 * _UNITS, 1)
        self.from_state = _weights(members, _HIDDEN, _UNITS)
        self.from_traits = _weights(members * _HIDDEN, traits)
        self.lead_bias = _weights(leads, members * _HIDDEN, 1)
        self.out = _weights(members, terms + 1, _HIDDEN)  # it starts as the blend alone

    def drawn(self) -> Self:
        """With random weights to start from. To draw any while loading would import torch's compiler."""
        for weights in (self.read, self.recall, self.from_state, self.from_traits):
            weights.data = torch.randn(weights.shape) / weights.shape[-1] ** 0.5
        return self

    def forward(self, series: Tensor, traits: Tensor, terms: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's correction to its blend, and to the logarithm of the spread, as (lead, member, pixel).

        `series` is (period, feature, pixel); `traits` and `terms` are (lead, feature, pixel).
        """
        leads, pixels = len(terms), terms.shape[-1]
        recalled = (self.from_state @ self.remember(series)).flatten(0, 1)
        hidden = torch.baddbmm(self.lead_bias[:leads] + recalled, self.from_traits.expand(leads, -1, -1), traits)
        out = self.out @ _tanh(hidden).view(leads, self.members, _HIDDEN, pixels)
        return (out[:, :, :-1] * terms[:, None]).sum(2), out[:, :, -1]

    def remember(self, series: Tensor) -> Tensor:
        """The members' GRU states after the last period, as (member, unit, pixel)."""
        read, recall = torch.cat([self.read, self.gate_bias], 1).view(self.members, 3, _UNITS, -1), self.recall
        (read_gates, read_new), (recall_gates, recall_new) = read.split(2, 1), recall.split(2 * _UNITS, 1)
        # One product a period gives both gates and both halves of the new state.
        gates = torch.cat([read_gates.flatten(1, 2), recall_gates], 2)
        weights = torch.cat([gates, pad(read_new[:, 0], (0, _UNITS)), pad(recall_new, (read.shape[-1], 0))], 1)
        state = series.new_zeros(self.members, _UNITS, series.shape[-1])
        for period in pad(series, (0, 0, 0, 1), value=1):
            sums = torch.bmm(weights, torch.cat([period.expand(self.members, -1, -1), state], 1))
            gates, seen, kept = sums.split([2 * _UNITS, _UNITS, _UNITS], 1)
            reset, update = gates.sigmoid().chunk(2, 1)
            state = torch.lerp(_tanh(torch.addcmul(seen, reset, kept)), state, update)
        return state


def _tanh(values: Tensor) -> Tensor:
    """On a CPU, torch's own takes five times as long as its sigmoid."""
    return (2 * values).sigmoid_().mul(2).sub_(1)


def _weights(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))
