"""What the classify stage writes and says of its map."""

from collections.abc import Sequence
from typing import Any

from covercube.job import Job, Outcome
from covercube.store import Published

_METRICS = ("models", "accuracy", "class_accuracy", "adjusted_areas")
_TABLES = (*_METRICS, "confusion", "class_statistics")
_NOT_SHOWN = ("test_weighted_f1", "validation_kappa", "quantity", "allocation", "class")
_AREAS_SHOWN = ("time", "name", "mapped_hectares", "hectares", "hectares_ci95")


def write_report(job: Job, store: Published, rows: Sequence[tuple[str, dict[str, Any]]], inputs: str) -> dict[str, Any]:
    """Write the tables, and then the metrics that vouch for them. Each row comes with the name of its table."""
    import pandas as pd

    tables = {name: [row for table, row in rows if table == name] for name in _TABLES}
    job.withdraw_metrics("classify")
    for name, table in tables.items():
        job.write_table(name, pd.DataFrame(table) if table else None)
    metrics = {
        "summary": _summary(store, tables["models"], tables["accuracy"]),
        "simulated": store.layout.simulated,
        **{name: tables[name] for name in _METRICS},
        "files": [name for name, table in tables.items() if table],
        "inputs": inputs,
    }
    job.write_metrics("classify", metrics)
    return metrics


def outcome(job: Job, store: Published, computed: int, metrics: dict[str, Any]) -> Outcome:
    tables = {
        "Models": metrics["models"],
        "Accuracy": metrics["accuracy"],
        "Accuracy by class": [row for row in metrics["class_accuracy"] if row["against"] == "test labels"],
        "Error-adjusted areas": [{key: row[key] for key in _AREAS_SHOWN} for row in metrics["adjusted_areas"]],
    }
    shown = {
        title: [{key: value for key, value in row.items() if key not in _NOT_SHOWN} for row in rows]
        for title, rows in tables.items()
        if rows
    }
    return Outcome("classify", metrics["summary"], computed, store, shown, job.table_files(metrics["files"]))


def _summary(store: Published, models: Sequence[dict[str, Any]], accuracy: Sequence[dict[str, Any]]) -> str:
    periods, classes = store.periods, store.variable("classes").classes
    span = f"{len(periods)} {periods[0].step}s, {periods[0]} to {periods[-1]}" if periods[1:] else str(periods[0])
    parts = [f"{len(classes)} classes in {span}"]
    tests = (row for row in accuracy if row["against"] == "test labels")
    for used, test in zip((row for row in models if row["used"]), tests, strict=True):
        era = f"{used['era']}: " if "era" in used else ""
        parts.append(
            f"{era}{used['model']} is {test['overall']:.1%} right on the test labels, kappa {test['kappa']:.2f}"
        )
        if used["split"] == "random":
            honest = next(row for row in models if row["split"] == "blocks" and row.get("era") == used.get("era"))
            gain = 100 * (used["test_overall"] - honest["test_overall"])
            parts.append(
                f"the random split adds {gain:.1f} points to the {honest['test_overall']:.1%} of spatial blocks"
            )
    return "; ".join(parts)
