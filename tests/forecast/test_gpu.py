"""The networks and the training loop on CUDA. On a machine with only torch, NumPy and pytest:

PYTHONPATH=engine pytest --noconftest tests/forecast/test_gpu.py
"""

from functools import partial

import numpy as np
import pytest
import torch

from covercube.forecast.networks.recurrent import ConvLSTM, PredRNN
from covercube.forecast.networks.twin import Twin
from covercube.learn.training import Lesson, Schedule, feed, mixed_precision, place, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = torch.device("cuda")


class Memory:
    data = None

    def read(self):
        return self.data

    def write(self, data):
        self.data = data


def pasture(rng, count):
    """(window, period, layer, y, x): cover follows the last period's rain and a stripe that moves east."""
    rain = rng.random((count, 6, 4, 4)).repeat(8, 2).repeat(8, 3)
    stripe = np.sin(2 * np.pi * (np.arange(32) - np.arange(6)[:, None, None] + rng.random((count, 1, 1, 1)) * 7) / 7)
    return np.stack([0.3 + 0.4 * np.roll(rain, 1, 1) + 0.15 * stripe, rain], 2).astype(np.float32)


@pytest.mark.parametrize("kind", [ConvLSTM, PredRNN])
def test_the_compiled_bfloat16_step_has_the_gradient_of_the_plain_one(kind):
    torch.manual_seed(0)
    network, window, shown = kind(1, 1, 2, 16, 3, False), torch.rand(4, 6, 2, 32, 32), torch.rand(4, 6) < 0.7

    def gradient(loss):
        return torch.cat([part.flatten().cpu() for part in torch.autograd.grad(loss, list(network.parameters()))])

    plain = gradient(network.loss(window, shown, fused=False))
    with mixed_precision(CUDA):
        loss = place(network, CUDA).loss(window.cuda(), shown.cuda())
    assert (gradient(loss) - plain).norm() < 0.03 * plain.norm()


@pytest.mark.parametrize("kind", [ConvLSTM, PredRNN])
def test_it_learns_a_moving_rain_driven_signal_across_an_interruption(kind):
    """Without the rain the least MAE is 0.1, and without the movement 0.07."""
    shown, epochs = np.ones((4, 6), bool), []

    def batches(epoch, rng):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return ({"values": pasture(rng, 4), "shown": shown} for _ in range(50))

    def validate(network):
        (batch,) = feed([{"values": pasture(np.random.default_rng(99), 4), "shown": shown}], network)
        return float((network(batch["values"], batch["shown"])[0][:, -1] - batch["values"][:, -1, :1]).abs().mean())

    lesson = Lesson(
        partial(kind, 1, 1, 2, 16, 3, False),
        partial(torch.optim.AdamW, lr=0.005, fused=True),
        batches,
        lambda network, batch: network.loss(batch["values"], batch["shown"]),
        validate,
    )
    run = partial(train, lesson, Schedule(epochs=6, checkpoint_seconds=0), Memory())
    with pytest.raises(KeyboardInterrupt):
        run()
    trained = run()
    assert (epochs, trained.summary["device"]) == ([0, 1, 2, 2, 3, 4, 5], "cuda")
    assert trained.score < 0.03


def test_the_twin_forecasts_in_mixed_precision_as_on_the_cpu():
    torch.manual_seed(0)
    twin, window, blocks = Twin(2, 5, 32, 1, 16, 3), torch.rand(3, 4, 2, 32, 32) + 1, torch.tensor([0, 3, 4])
    plain = twin.forecast(window, blocks, 2)
    with mixed_precision(CUDA):
        mixed = place(twin, CUDA).forecast(window.cuda(), blocks.cuda(), 2)
        twin.loss(window.cuda(), blocks.cuda()).backward()
    torch.testing.assert_close(mixed.cpu(), plain, atol=0.005, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in twin.parameters())
