"""The recipe's `classify` section."""

from covercube.core.settings import Settings


class Classify(Settings):
    features: tuple[str, ...]
