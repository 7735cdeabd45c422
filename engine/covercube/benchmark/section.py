"""The recipe's `benchmark` section."""

from covercube.core.settings import Settings


class Benchmark(Settings):
    target: str
