"""Zarr cubes, forecasts and benchmarks of ground cover from satellite and climate archives."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from covercube.stages import STAGES as _STAGES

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
    export,
    forecast,
    info,
    init,
    open,
    plan,
    query,
    report,
    run,
    scenes,
    train,
    zones,
)
from covercube.core.errors import CovercubeError, InputError, ReadError  # noqa: E402

if _TYPE_CHECKING:
    from covercube.classify.table import compare_classifiers
else:

    def __getattr__(name: str) -> object:
        """Only a caller of `compare_classifiers` waits for its libraries."""
        if name != "compare_classifiers":
            raise AttributeError(f"module 'covercube' has no attribute '{name}'")
        return _import_module("covercube.classify.table").compare_classifiers


__all__ = [
    "CovercubeError",
    "InputError",
    "ReadError",
    "benchmark",
    "catalog",
    "change",
    "classify",
    "compare_classifiers",
    "cube",
    "demo",
    "export",
    "forecast",
    "info",
    "init",
    "open",
    "plan",
    "query",
    "report",
    "run",
    "scenes",
    "train",
    "zones",
]
