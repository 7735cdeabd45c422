"""The zones stage. Numba and exactextract are imported only when there is something to measure."""

from typing import Any

from covercube.access.pixels import on_grid
from covercube.access.stores import current_stores
from covercube.core.digest import fingerprint
from covercube.core.zones import Zones, outlines
from covercube.job import Job, Outcome, work_done
from covercube.prospect import Prospect
from covercube.zones.selection import select

_SHOWN = ("rank", "zone", "group", "expected_hectares", "expected_share", "usual_share", "mean", "q05", "q95")


def foresee(prospect: Prospect, section: Zones) -> None:
    select({"cube": prospect.cube}, section)
    on_grid(section.on(prospect.cube.grid), prospect.cube.grid)


def run(job: Job, section: Zones) -> Outcome:
    """Tabulate every zone in every period, and rank the zones by what is at risk in the next."""
    stores = {name: store for name, store in current_stores(job).items() if name != "change"}
    selection, zones = select(stores, section), section.on(stores["cube"].grid)
    inputs = fingerprint([store.manifest for store in stores.values()], selection, outlines(zones))
    metrics, computed = job.current_metrics("zones", inputs), 0
    if metrics is None:
        from covercube.zones.tables import tabulate

        job.withdraw_metrics("zones")
        metrics, computed = tabulate(job, stores, selection, zones, outlines(zones[["geometry"]]))
        job.write_metrics("zones", metrics | {"inputs": inputs})
    notes = [
        f"{len(zones):,} zone{'s' * (len(zones) > 1)}, {len(selection)} layer{'s' * (len(selection) > 1)}",
        *([f"{len(off)} off the grid, such as '{off[0]}'"] if (off := metrics["off_the_grid"]) else []),
        work_done(computed),
    ]
    label = "simulated data; " * metrics["simulated"]
    return Outcome(
        "zones", label + "; ".join(notes), computed, None, _shown(metrics["alerts"]), job.table_files(metrics["files"])
    )


def _shown(alerts: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    if not alerts:
        return {}
    title = "Most land expected with {target} under {threshold:g}, from {time}".format(**alerts[0])
    return {title: [{key: row[key] for key in _SHOWN if key in row} for row in alerts]}
