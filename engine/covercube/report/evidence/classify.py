"""How right the class maps are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from covercube.report.charts import Figure, matrix
from covercube.report.evidence.chapter import Chapter, Evidence, fixed, share, tabled, whole
from covercube.report.layers import Layer

_WHAT = {"era": "Era", "scored": "Scored", "against": "Against"}
_MOST_MATRICES = 6


def chapter(evidence: Evidence) -> Chapter:
    metrics, figures = evidence.metrics["classify"], list[Figure]()
    if "classes" in evidence.layers:
        figures.append(
            Figure(
                "The maps",
                maps=evidence.maps([*ends(evidence.layers["classes"]), evidence.layers["confidence"]]),
                width=6,
            )
        )
    figures += list(_confusion(evidence))[:_MOST_MATRICES]
    tables: dict[str, tuple[str, str, dict[str, Any]]] = {
        "accuracy": ("Accuracy", "", {**_WHAT, "samples": ("Samples", whole), "overall": ("Right", share), "kappa": ("Kappa", fixed)}),
        "models": (
            "Models tried", "",
            {"era": "Era", "model": "Model", "split": "Split", "validation_overall": ("Validation", share), "test_overall": ("Test", share), "used": ("Used", lambda used: "Yes" * used)},
        ),
        "class_accuracy": (
            "Accuracy by class", "Found: the share of a class that was mapped as it. Right: the share of what was mapped as it that is.",
            {**_WHAT, "name": "Class", "samples": ("Samples", whole), "producers": ("Found", share), "users": ("Right", share), "f1": ("F1", fixed)},
        ),
        "adjusted_areas": (
            "Areas, corrected by the field plots", "In hectares, with the half-width of a 95% interval.",
            {"era": "Era", "time": "From", "name": "Class", "mapped_hectares": ("Mapped", whole), "hectares": ("Corrected", whole), "hectares_ci95": ("±", whole)},
        ),
    }  # fmt: skip
    for key, (title, caption, columns) in tables.items():
        if metrics[key]:
            figures.append(Figure(title, caption, table=tabled(metrics[key], columns), width=6 if caption else 3))
    introduction = (
        "A model learned the classes from labelled land, and is scored on labels and field plots that it never saw."
    )
    borrowed = (
        "The maps were made by a model that was trained elsewhere, and there is nothing here to score them against."
    )
    return Chapter("classify", "Classes", introduction if metrics["accuracy"] else borrowed, figures)


def ends(layer: Layer) -> list[Layer]:
    """The first map and the last."""
    return [replace(layer, key="first", now=layer.before.cut(slice(1))), layer] if layer.before else [layer]


def _confusion(evidence: Evidence) -> Iterator[Figure]:
    if not (table := evidence.table("confusion")).empty:
        table = table[table["scored"] == "map"]
        for (*era, against), rows in table.groupby([key for key in ("era", "against") if key in table], sort=False):
            counts = rows.pivot_table("samples", "reference_name", "mapped_name", "sum", 0, sort=False)
            title = ", ".join([f"Confusion against the {against}", *era])
            yield Figure(title, "Right answers lie on the diagonal.", matrix(counts, "Really", "Mapped as"), tall=True)
