"""The networks against their published equations, written out here with one convolution for each term."""

import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity
from torch import sigmoid, tanh
from torch.nn.functional import conv2d, cosine_similarity
from torch.testing import assert_close

from covercube.forecast.models.default.features import MEMBERS
from covercube.forecast.models.sequence import sampling, validation_loss
from covercube.forecast.networks.cells import ConvLSTMCell, SpatiotemporalCell, likeness
from covercube.forecast.networks.committee import Committee
from covercube.forecast.networks.recurrent import ConvLSTM, PredRNN
from covercube.forecast.networks.twin import Twin


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gate(convolution, index, image, state):
    """W_x * X + W_s * S + b, for the gate at this place among the convolution's outputs."""
    rows = slice(4 * index, 4 * index + 4)
    from_image, from_state = convolution.weight[rows].split([image.shape[1], 4], 1)
    return conv2d(image, from_image, convolution.bias[rows], padding=1) + conv2d(state, from_state, padding=1)


def test_the_convlstm_cell_matches_its_equations():
    unit, x, (h, c) = ConvLSTMCell(2, 4, 3), torch.randn(2, 2, 5, 6), torch.randn(2, 2, 4, 5, 6)
    i, f, g, o = (gate(unit.gates, index, x, h) for index in range(4))
    cell = sigmoid(f + 1) * c + sigmoid(i) * tanh(g)
    assert_close(unit(x, h, c), (sigmoid(o) * tanh(cell), cell))


def test_the_spatiotemporal_cell_matches_its_equations():
    unit, x, (h, c, m) = SpatiotemporalCell(2, 4, 3), torch.randn(2, 2, 5, 6), torch.randn(3, 2, 4, 5, 6)
    i, f, g, o = (gate(unit.temporal, index, x, h) for index in range(4))
    i2, f2, g2 = (gate(unit.spatial, index, x, m) for index in range(3))
    cell, memory = sigmoid(f + 1) * c + sigmoid(i) * tanh(g), sigmoid(f2 + 1) * m + sigmoid(i2) * tanh(g2)
    from_cell, from_memory = unit.peephole.weight.chunk(2, 1)
    out = sigmoid(o + conv2d(cell, from_cell, padding=1) + conv2d(memory, from_memory, padding=1))
    hidden = out * tanh(conv2d(torch.cat([cell, memory], 1), unit.merge.weight))
    assert_close(unit(x, h, c, m), (hidden, cell, memory, sigmoid(i) * tanh(g), sigmoid(i2) * tanh(g2)))


def test_predrnns_memory_zigzags_and_its_two_increments_are_decoupled():
    network, calls = PredRNN(1, 0, 2, 4, 3, False), []
    for cell in network.cells:
        cell.register_forward_hook(lambda _, inputs, outputs: calls.append((inputs, outputs)))
    _, penalty = network(torch.rand(1, 3, 1, 6, 6), torch.ones(1, 3, dtype=torch.bool))
    assert len(calls) == 4
    for (_, before), (after, _) in pairwise(calls):
        assert after[3] is before[2]
    assert calls[2][0][2] is calls[0][1][1]  # while a cell stays in its layer
    increments = [[network.adapter(part).flatten(2) for part in outputs[3:]] for _, outputs in calls]
    assert_close(penalty, 0.1 * torch.stack([cosine_similarity(*pair, dim=2).abs() for pair in increments]).mean())
    assert likeness(*torch.eye(2).view(2, 1, 1, 1, 2)) == 0


def test_each_member_of_the_committee_is_a_gru():
    committee, series = Committee(2, 5, 3, 3, MEMBERS).drawn(), torch.randn(8, 5, 10)
    torch.nn.init.normal_(committee.gate_bias)
    for member, state in enumerate(committee.remember(series)):
        gru = torch.nn.GRU(5, len(state))
        gru.weight_ih_l0.data, gru.weight_hh_l0.data = committee.read.chunk(MEMBERS)[member], committee.recall[member]
        gru.bias_ih_l0.data = committee.gate_bias.view(MEMBERS, -1)[member]
        gru.bias_hh_l0.data.zero_()
        assert_close(state, gru(series.mT)[1][0].T)


@pytest.mark.parametrize("kind", [ConvLSTM, PredRNN])
def test_hidden_targets_do_not_reach_a_rollout_and_gaps_add_no_loss(kind):
    network, window = kind(1, 1, 2, 4, 3, False).eval(), torch.rand(2, 6, 2, 8, 8)
    window[:, :, 0, :3] = torch.nan
    shown, changed = (torch.arange(6) < 3).expand(2, 6), window.clone()
    changed[:, 3:, 0] = 9
    predictions = network(window, shown)[0]
    assert_close(network(changed, shown)[0], predictions, rtol=0, atol=0)
    assert not torch.allclose(network(changed, torch.ones_like(shown))[0], predictions)
    assert_close(network.loss(window, shown), (predictions - window[:, 1:, :1])[..., 3:, :].square().mean())


def test_reverse_scheduled_sampling_ends_as_a_real_forecast():
    assert sampling(3, 2, 0).tolist() == [1, 0.5, 0.5, 0.5, 0.5]
    assert sampling(3, 2, 0.5).tolist() == [1, 0.75, 0.75, 0.25, 0.25]
    assert sampling(3, 2, 4).tolist() == [1, 1, 1, 0, 0]


def test_the_validation_loss_is_the_harmonic_mean_of_three():
    predicted, truth = torch.rand(2, 1, 1, 1, 12, 12) * 2
    error = (predicted - truth).abs().numpy()
    huber = np.where(error < 1, error**2 / 2, error - 0.5).mean()
    ssim = structural_similarity(predicted.numpy().squeeze(), truth.numpy().squeeze(), data_range=1)
    expected = 3 / (1 / np.square(error).mean() + 1 / huber + 1 / (1 - ssim))
    assert validation_loss(iter([(predicted, truth)])) == pytest.approx(expected, rel=1e-4)


def test_the_twin_depends_on_the_blocks_code_and_works_in_its_scale():
    twin, window = Twin(2, 5, 16, 1, 4, 3), torch.rand(1, 3, 2, 16, 16)
    twin.scaling[:, 0] = 0
    plain = twin.forecast(window, torch.tensor([3]), 2)
    assert not torch.allclose(plain, twin.forecast(window, torch.tensor([4]), 2))
    twin.scaling[3] = torch.tensor([[100.0], [10]])
    assert_close(twin.forecast(100 + 10 * window, torch.tensor([3]), 2), 100 + 10 * plain)


def test_the_networks_and_the_loop_need_only_torch_and_numpy():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['pydantic', 'xarray', 'zarr', 'numba', 'fsspec', 'odc']));"
        "import covercube.learn.training, covercube.forecast.networks.twin, covercube.forecast.networks.committee"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
