"""How right the class maps are."""

from collections.abc import Iterator
from dataclasses import replace

from covercube.report.charts import Figure, matrix
from covercube.report.evidence.chapter import Chapter, Columns, Evidence, fixed, share, tabled, whole
from covercube.report.layers import Layer

_WHAT: Columns = {
    "era": "Era",
    "scored": "Scored",
    "against": "Against",
    "name": "Class",
    "samples": ("Samples", whole),
}
_TRIAL: Columns = {"era": "Era", "model": "Model", "split": "Split", "validation_overall": ("Validation", share)}
_AREA: Columns = {"era": "Era", "time": "From", "name": "Class", "mapped_hectares": ("Mapped", whole)}
_TABLES: dict[str, tuple[str, str, Columns]] = {
    "accuracy": ("Accuracy", "", _WHAT | {"overall": ("Right", share), "kappa": ("Kappa", fixed)}),
    "models": (
        "Models tried",
        "",
        _TRIAL | {"test_overall": ("Test", share), "used": ("Used", lambda used: "Yes" * used)},
    ),
    "class_accuracy": (
        "Accuracy by class",
        "Found: the share of a class that was mapped as it. Right: the share of what was mapped as it that is.",
        _WHAT | {"producers": ("Found", share), "users": ("Right", share), "f1": ("F1", fixed)},
    ),
    "adjusted_areas": (
        "Areas, corrected by the field plots",
        "In hectares, with the half-width of a 95% interval.",
        _AREA | {"hectares": ("Corrected", whole), "hectares_ci95": ("±", whole)},
    ),
}
_MOST_MATRICES = 6


def chapter(evidence: Evidence) -> Chapter:
    metrics, layers = evidence.metrics["classify"], evidence.layers
    shown = ends(layers["classes"]) if evidence.subject.classes == ("classes", "classes") else []
    figures = [Figure("The maps", maps=evidence.maps([*shown, layers["confidence"]]), width=6)]
    figures += list(_confusion(evidence))[:_MOST_MATRICES]
    for key, (title, caption, columns) in _TABLES.items():
        if metrics[key]:
            figures.append(Figure(title, caption, table=tabled(metrics[key], columns), width=6 if caption else 3))
    if not metrics["accuracy"]:
        return Chapter(
            "classify", "Classes", "The model was trained elsewhere, and nothing here can score its maps.", figures
        )
    leaky = any(row["used"] and row["split"] == "random" for row in metrics["models"])
    introduction = "A model learned the classes from labelled land, and is scored on labels or plots that it never saw."
    caution = " The test pixels lie among those that it learned from, which flatters it."
    return Chapter("classify", "Classes", introduction + caution * leaky, figures)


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
