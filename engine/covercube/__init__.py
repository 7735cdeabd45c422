"""Zarr cubes, forecasts and benchmarks of ground cover from satellite and climate archives."""

from importlib import import_module as _import_module

from covercube.api import STAGES as _STAGES

# Python binds a subpackage's name here when it is first imported. Doing that now leaves each name
# free for the stage's function.
for _stage in _STAGES:
    _import_module(f"covercube.{_stage}")

from covercube.api import (  # noqa: E402
    benchmark,
    catalog,
    change,
    classify,
    cube,
    demo,
    forecast,
    info,
    init,
    plan,
    run,
    scenes,
    train,
)
from covercube.core.errors import CovercubeError, InputError, ReadError  # noqa: E402

__all__ = [
    "CovercubeError",
    "InputError",
    "ReadError",
    "benchmark",
    "catalog",
    "change",
    "classify",
    "cube",
    "demo",
    "forecast",
    "info",
    "init",
    "plan",
    "run",
    "scenes",
    "train",
]
