import errno
import io
import tracemalloc

import numpy as np
import psutil
import pytest

from covercube import CovercubeError
from covercube.core.grid import Window
from covercube.learn.windows import Windows
from tests.stores import albers, job_at, publish

COVER = np.random.default_rng(0).random((23, 50, 70), np.float32)
COVER[:, :16, :16] = np.nan
COVER[:9, 16:32, :15] = np.nan
SAND = np.random.default_rng(1).random((50, 70), np.float32)
PLACES = Window(0, 0, 50, 70).split(16)


@pytest.fixture(scope="module")
def cube(tmp_path_factory, runner):
    with job_at(tmp_path_factory.mktemp("windows"), runner) as job:
        return publish(job, {"cover": COVER, "sand": SAND}, grid=albers((50, 70), tile=64))


def epoch(windows, seed=0):
    batches = windows.batches(5, np.random.default_rng(seed))
    return [row for batch in batches for row in zip(batch["place"], batch["step"], batch["values"], strict=True)]


@pytest.mark.parametrize("memory", [10**9, 400_000])
def test_every_window_comes_once_edges_included(cube, memory):
    """Pitfall 32: neither 50 nor 70 is a multiple of 16, nor the count of windows of 5."""
    rows = epoch(Windows(cube, ["cover", "sand"], PLACES, range(10, 22), 4, memory=memory))
    assert sorted(row[:2] for row in rows) == [(place, step) for place in range(1, 20) for step in range(10, 19)]
    padded = np.pad(np.stack(np.broadcast_arrays(COVER, SAND), 1), [(0, 0)] * 2 + [(0, 16)] * 2, constant_values=np.nan)
    for place, step, values in rows:
        row, col = PLACES[place].row, PLACES[place].col
        np.testing.assert_array_equal(values, padded[step : step + 4, :, row : row + 16, col : col + 16])


def test_windows_that_are_mostly_gaps_are_left_out(cube):
    rows = epoch(Windows(cube, ["cover"], [PLACES[0], PLACES[5]], range(14), 4, memory=10**9, min_valid=0.5))
    assert sorted(row[:2] for row in rows) == [(1, step) for step in range(7, 11)]


def test_a_seed_fixes_the_order(cube):
    windows = Windows(cube, ["cover"], PLACES, range(6), 4, memory=10**9)
    first, again, other = ([row[:2] for row in epoch(windows, seed)] for seed in (1, 1, 2))
    assert first == again != other


def test_memory_stays_within_the_budget(tmp_path, runner):
    with job_at(tmp_path, runner) as job:
        cube = publish(job, {"cover": np.ones((24, 512, 512), np.float32)}, grid=albers((512, 512), tile=256))
    cube.dataset()  # imports are no part of the budget
    tracemalloc.start()
    windows = Windows(cube, ["cover"], cube.grid.window.split(64), range(24), 3, memory=8_000_000)
    count = sum(len(batch["values"]) for batch in windows.batches(2, np.random.default_rng(0)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 64 * 22
    assert peak < 8_000_000  # the cube is 25 MB


def test_a_full_disk_is_named(cube, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", Full)
    with pytest.raises(CovercubeError, match=r"No space left on device.*Point TMPDIR"):
        Windows(cube, ["cover"], PLACES, range(6), 4, memory=50_000)


@pytest.mark.timeout(60)
def test_loading_after_the_parent_has_read_starts_no_process(cube):
    """Pitfall 31: a forked loader would hang on the threads that this first read leaves."""
    cube.dataset().cover.sum().compute()
    before = set(psutil.Process().children())
    for _ in Windows(cube, ["cover"], PLACES[-2:], range(6), 4, memory=50_000).batches(2):
        assert set(psutil.Process().children()) <= before
