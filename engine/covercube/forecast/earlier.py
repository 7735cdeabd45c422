"""Keeps earlier issues through a change of recipe. They are a record of what was said, and cannot be made again."""

from dataclasses import replace
from functools import partial

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.location import Location
from covercube.job import Job
from covercube.store import Layout, Published
from covercube.store.changes import conflict
from covercube.store.root import ROOTS

_FOLDER = "earlier"
_RETIRED = {"retired": "The recipe no longer asks for this, so only earlier issues hold it."}


def continued(held: Published, newest: Layout) -> Layout:
    """The store's layout with the newest issue in it. It keeps the variables and leads that only earlier ones have."""
    names = {variable.name for variable in newest.variables}
    retired = (
        replace(each, attrs={**each.attrs, **_RETIRED}) for each in held.layout.variables if each.name not in names
    )
    layout = replace(
        newest,
        periods=(*(period for period in held.periods if period < newest.periods[0]), *newest.periods),
        variables=(*newest.variables, *retired),
        leads=max(held.layout.leads, newest.leads),
    )
    before, now = held.periods[0].step, newest.periods[0].step
    if reason := conflict(held.layout, layout) if before == now else f"it holds {before}s, and the cube {now}s":
        raise InputError(
            f"{held.location} cannot take the next issue: {reason}. Undo that change, or start a new store with "
            f"`covercube forecast RECIPE --overwrite`, which keeps the earlier issues under {_FOLDER}/."
        )
    return layout


def set_aside(job: Job, held: Published) -> Location:
    """Copy a store that is about to be replaced. Its root goes last, so that half a copy does not open."""
    copy = job.output / _FOLDER / f"forecast-{held.periods[-1]}-{fingerprint(held.manifest)[:6]}.zarr"
    files = held.location.files()
    inner = (name for name in files if name not in ROOTS and not name.startswith("."))
    job.runner.map((partial(_copy, held.location / name, copy / name) for name in inner), "keeping earlier issues")
    for name in filter(files.__contains__, ROOTS):
        _copy(held.location / name, copy / name)
    return copy


def _copy(source: Location, target: Location) -> None:
    target.write(source.read() or b"")
