"""YAML documents, and messages about them that name the key and the remedy."""

import re
from collections.abc import Hashable
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from covercube.core.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

LARGEST = 1_000_000
MOST_VALUES = 100_000

_STRAYS = {"\t": "tabs, and indent with spaces", "\xa0": "non-breaking spaces", "```": "``` lines"}


class _Loader(yaml.CSafeLoader):
    """Leaves dates, and words such as `no` and `on`, as text, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _integer(loader: Any, node: Any) -> int | str:
    """YAML 1.1 would read 010 as eight and 1:30 as ninety."""
    text = str(loader.construct_scalar(node))
    return int(text) if re.fullmatch(r"[-+]?\d+", text) else text if ":" in text else loader.construct_yaml_int(node)


def _decimal(loader: Any, node: Any) -> float | str:
    """As a number, October written 2020.10 would become January."""
    return str(node.value) if re.fullmatch(r"\d{4}\.10", str(node.value)) else float(loader.construct_yaml_float(node))


_Loader.add_constructor("tag:yaml.org,2002:int", _integer)
_Loader.add_constructor("tag:yaml.org,2002:float", _decimal)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)


def parse_yaml(text: str | bytes, where: str) -> Any:
    if len(text) > LARGEST:
        raise InputError(f"{where} is larger than {LARGEST:,} bytes, the limit for a recipe.")
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        written = text if isinstance(text, str) else text.decode(errors="replace")
        stray = "".join(f"Remove the {name}. " for mark, name in _STRAYS.items() if mark in written)
        hint = stray or "Indent with spaces, and put quotes round a value that holds {, * or a colon."
        raise InputError(f"{where}{line}: {error.problem}. {hint.strip()}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not UTF-8 text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{where}: a value does not fit its tag ({error}). Remove the tag.") from None
    _refuse_explosion(document, where)
    return document


def _refuse_explosion(document: Any, where: str) -> None:
    """A few aliases can stand for billions of values."""
    pending = [document]
    for count, value in enumerate(pending):
        pending.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if max(count, len(pending)) > MOST_VALUES:
            raise InputError(f"{where} holds more than {MOST_VALUES:,} values, the limit for a recipe.")


def validate(model: type[Model], document: Any, where: str, folder: str) -> Model:
    """Build the model, with relative paths starting at `folder`."""
    try:
        return model.model_validate(document, context={"folder": folder})
    except ValidationError as invalid:
        error = max(invalid.errors(), key=lambda error: error["type"] == "value_error")
    key = ".".join(str(part) for part in error["loc"] if _is_key(part))
    if error["type"] == "value_error":
        problem = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "missing":
        problem = "is missing, and has no default"
    elif error["type"] == "too_long":
        problem = f"has {len(error['input']):,} entries, and the limit is {error['ctx']['max_length']:,}"
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"should be keys with values, not {error['input']!r:.60}"
    else:
        problem = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
    raise InputError(f"{where}{', ' if key else ''}{key}: {problem.rstrip('.')}.")


def _is_key(part: int | str) -> bool:
    """Pydantic also lists list positions, and the branches of a union that it tried."""
    return isinstance(part, str) and "[" not in part and part not in ("str", "int", "float")


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, mapping by mapping. A null removes its key."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
        else:
            result[key] = value
    return result
