"""The part of a store that a query or an export asks for, checked as a recipe's settings are."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import field_validator

from covercube.access.stores import chosen
from covercube.core.documents import validate
from covercube.core.errors import InputError
from covercube.core.settings import Settings, Several, When
from covercube.store import Published

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"


class Request(Settings):
    layers: Several[str] = ()
    start: When | None = None
    end: When | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], command: str) -> Self:
        return validate(cls, dict(given), command, "")

    @field_validator("layers")
    @classmethod
    def _listed(cls, layers: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for given in layers for name in given.replace(",", " ").split())

    def names(self, store: Published) -> list[str]:
        return chosen(store, self.layers, "layers")

    def steps(self, store: Published) -> list[int]:
        """The periods, or issues, that hold any day from `start` to `end`. A store without time has the one step 0."""
        steps = [
            step
            for step, period in enumerate(store.periods)
            if (not self.start or period.end > self.start.start) and (not self.end or period.start < self.end.end)
        ]
        if store.periods and not steps:
            raise InputError(f"No period lies in those dates. They run from {store.periods[0]} to {store.periods[-1]}.")
        return steps or [0]


def typed_numbers(given: object) -> list[float] | None:
    """The numbers of a sequence, or of text such as "147.3, -23.1". None for anything else."""
    if isinstance(given, tuple | list | np.ndarray):
        given = ",".join(np.format_float_positional(v) if isinstance(v, float) else str(v) for v in given)
    if not (isinstance(given, str) and re.fullmatch(rf"[(\[\s]*{_NUMBER}([,;\s]+{_NUMBER})+[)\]\s]*", given)):
        return None
    return [float(number) for number in re.findall(_NUMBER, given)]
