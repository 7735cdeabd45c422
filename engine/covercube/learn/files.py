"""Model files: arrays in safetensors, beside the JSON that says what they are. Neither can run code.

A folder holds `<id>.safetensors` and `<id>.json` for every model ever saved there, and `current.json`, which
names the newest. The id is a digest of both files, so a location always means the same model.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from covercube.core.digest import checksum, fingerprint
from covercube.core.errors import InputError, ReadError
from covercube.core.location import Location

FORMAT = 1
_CURRENT = "current.json"


@dataclass(frozen=True)
class ModelFile:
    """A small, picklable name for a saved model. Each process reads its files once."""

    folder: Location
    id: str

    @staticmethod
    def save(
        folder: Location,
        weights: Mapping[str, NDArray[Any]],
        description: Mapping[str, Any],
        training: Mapping[str, Any] | None = None,
    ) -> "ModelFile":
        """Write a model and make it the folder's current one. `training`, such as timings, is no part of its id."""
        data = save({name: np.asarray(array, order="C") for name, array in weights.items()})
        model = ModelFile(folder, fingerprint(checksum(np.frombuffer(data, np.uint8)), description))
        document = {"format": FORMAT, "id": model.id, **description, "training": training}
        plain = json.loads(json.dumps(document, default=lambda value: value.tolist()), parse_constant=lambda _: None)
        (folder / f"{model.id}.safetensors").write(data)
        model.location.write(json.dumps(plain, indent=1).encode())
        (folder / _CURRENT).write(json.dumps({"id": model.id}).encode())
        return model

    @staticmethod
    def find(folder: Location) -> "ModelFile | None":
        """The folder's current model, or None if it has none."""
        data = (folder / _CURRENT).read()
        return None if data is None else ModelFile(folder, _parse(data, folder / _CURRENT)["id"])

    @property
    def location(self) -> Location:
        return self.folder / f"{self.id}.json"

    @property
    def description(self) -> dict[str, Any]:
        return _description(self)

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        location = self.folder / f"{self.id}.safetensors"
        try:
            return dict(load(_read(location)))
        except SafetensorError as error:
            raise ReadError(f"{location} is damaged ({error}). Restore it, or train again.") from None


@lru_cache(maxsize=16)
def _description(model: ModelFile) -> dict[str, Any]:
    description = _parse(_read(model.location), model.location)
    if description.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{model.location} has format {description['format']}, and this covercube reads up to {FORMAT}. "
            "Upgrade covercube."
        )
    return description


def _read(location: Location) -> bytes:
    if (data := location.read()) is None:
        raise ReadError(f"{location} is missing. Restore it, or train again.")
    return data


def _parse(data: bytes, location: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(data))
    except (TypeError, ValueError) as error:
        raise ReadError(f"{location} is damaged ({error}). Restore it, or train again.") from None
