"""The ground cover paper's PredRNN on a GPU: covercube's training loop against plain eager PyTorch.

It needs only torch and NumPy: `PYTHONPATH=engine python -m benchmarks gpu_predrnn`. The windows are random
numbers at the paper's size, cut from sites in host memory, so the copy to the GPU is timed too.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from covercube.forecast.networks.recurrent import PredRNN
from covercube.learn.training import Arrays, Lesson, Schedule, train

EPOCH, BATCH, WINDOW = 6400, 4, 16
WARM_UP, EAGER_STEPS = 10, 60

network = partial(PredRNN, targets=1, drivers=4, layers=3, filters=64, kernel=3, batch_norm=False)


def batches(sites: np.ndarray, steps: int, rng: np.random.Generator) -> Iterator[Arrays]:
    for _ in range(steps):
        picks = zip(rng.integers(len(sites), size=BATCH), rng.integers(128, size=BATCH), strict=True)
        values = np.stack([sites[site, start : start + WINDOW] for site, start in picks])
        yield {"values": values, "shown": (rng.random((BATCH, WINDOW)) < 0.5) | (np.arange(WINDOW) == 0)}


def eager(sites: np.ndarray, dtype: torch.dtype) -> tuple[float, float]:
    """Seconds a step, and the mean loss of the first steps, with the same network in a textbook loop."""
    torch.manual_seed(0)
    model = network().cuda()
    optimiser, losses = torch.optim.AdamW(model.parameters(), lr=1e-4), []
    rng = np.random.default_rng([0, 0])
    rng.integers(2**63)  # as covercube's loop does, so that both see the same windows
    for step, batch in enumerate(batches(sites, WARM_UP + EAGER_STEPS, rng)):
        if step == WARM_UP:
            torch.cuda.synchronize()
            started = time.perf_counter()
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, dtype == torch.bfloat16):
            loss = model.loss(*(torch.from_numpy(batch[name]).cuda() for name in ("values", "shown")), fused=False)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / EAGER_STEPS, float(torch.stack(losses[:WARM_UP]).mean())


def main() -> None:
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    sites = np.random.default_rng(0).random((10, 143, 5, 128, 128), np.float32)
    sites[:, :, 0][sites[:, :, 1] < 0.1] = np.nan
    torch.backends.cudnn.benchmark = True
    rows = {}
    for name, dtype in (("eager, float32", torch.float32), ("eager, bfloat16 autocast", torch.bfloat16)):
        seconds, loss = eager(sites, dtype)
        rows[f"{name} ({EAGER_STEPS} steps, scaled)"] = seconds * EPOCH / BATCH, loss, _peak_gigabytes()

    lesson = Lesson(
        network,
        partial(torch.optim.AdamW, lr=1e-4, fused=True),
        lambda epoch, rng: batches(sites, EPOCH // BATCH if epoch else WARM_UP, rng),
        lambda model, batch: model.loss(batch["values"], batch["shown"]),
        lambda _: 0.0,
    )
    _, first, epoch = train(lesson, Schedule(epochs=2)).history
    rows["covercube (a whole epoch)"] = epoch["seconds"] - first["seconds"], first["loss"], _peak_gigabytes()

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; compiling took {first['seconds']:.0f} s\n")
    print(f"| Loop | Seconds for {EPOCH:,} sequences | Loss of the first steps | Peak GB |\n|---|---|---|---|")
    for name, (seconds, loss, peak) in rows.items():
        print(f"| {name} | {seconds:.1f} | {loss:.4f} | {peak:.1f} |")
    losses = [loss for _, loss, _ in rows.values()]
    assert np.ptp(losses) < 0.02 * losses[0], "the loops do not compute the same loss"


def _peak_gigabytes() -> float:
    peak = torch.cuda.max_memory_allocated() / 1e9
    torch.cuda.reset_peak_memory_stats()
    return peak
