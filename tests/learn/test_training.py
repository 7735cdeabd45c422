from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from covercube import CovercubeError
from covercube.core.location import Location
from covercube.learn.training import Lesson, Schedule, feed, train


def batches(epoch, rng, count=8):
    for _ in range(count):
        x = rng.normal(size=(64, 3)).astype(np.float32)
        yield {"x": x, "y": x @ np.float32([[1], [-2], [0.5]])}


def loss(network, batch):
    return (network(batch["x"]) - batch["y"]).square().mean()


def validate(network):
    return sum(float(loss(network, batch)) for batch in feed(batches(0, np.random.default_rng(99), 1), network))


def dropout_network():
    return nn.Sequential(nn.Linear(3, 16), nn.Dropout(0.1), nn.Linear(16, 1))


LESSON = Lesson(dropout_network, partial(torch.optim.AdamW, lr=0.02), batches, loss, validate)


def scripted(*scores):
    """A lesson with these validation scores, and the weights that each was given for."""
    seen = []

    def score(network):
        seen.append(network[0].weight.detach().cpu().numpy().copy())
        return scores[len(seen) - 1]

    return replace(LESSON, validate=score), seen


def test_it_learns_a_line():
    trained = train(LESSON, Schedule(epochs=10))
    assert trained.score < 0.02 < 1 < trained.history[0]["validation"]


def test_a_seed_repeats_exactly_and_another_does_not():
    first, again, other = (train(LESSON, Schedule(epochs=2, seed=seed)).weights["0.weight"] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_it_stops_early_and_returns_the_best_epoch():
    lesson, seen = scripted(5, 4, 2, 3, 3, 3, 1)
    trained = train(lesson, Schedule(epochs=50, patience=3))
    assert (trained.best_epoch, len(seen)) == (2, 6)
    np.testing.assert_array_equal(trained.weights["0.weight"], seen[2])


def test_the_rate_falls_on_a_plateau():
    lesson, _ = scripted(5, 4, 6, 6, 6, 6, 6)
    trained = train(lesson, Schedule(epochs=6, plateau=2, plateau_factor=0.1))
    assert [epoch["rate"] for epoch in trained.history[1:]] == pytest.approx([2e-2] * 3 + [2e-3] * 2 + [2e-4])


def test_a_resumed_training_equals_an_uninterrupted_one(tmp_path):
    schedule = Schedule(epochs=6, plateau=1, decay=0.9, checkpoint_seconds=0)
    checkpoint, epochs = Location(str(tmp_path / "checkpoint")), []

    def dying(epoch, rng):
        epochs.append(epoch)
        yield from batches(epoch, rng)
        if epochs == [0, 1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(replace(LESSON, batches=dying), schedule, checkpoint)
    resumed, whole = train(replace(LESSON, batches=dying), schedule, checkpoint), train(LESSON, schedule)
    assert epochs == [0, 1, 2, 3, 3, 4, 5]
    np.testing.assert_equal(resumed.weights, whole.weights)


def test_divergence_is_an_error_and_not_a_model():
    with pytest.raises(CovercubeError, match="diverged"):
        train(replace(LESSON, optimiser=partial(torch.optim.SGD, lr=1e9)), Schedule(epochs=3))
