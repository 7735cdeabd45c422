"""The recipe's `forecast` section."""

from covercube.core.settings import Settings


class Forecast(Settings):
    target: str
