"""The recipe's `change` section."""

from covercube.core.settings import Settings


class Change(Settings):
    of: str = "classes"
