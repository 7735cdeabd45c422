"""The papers' figures: a chapter for each stage that ran."""

from covercube.report.evidence import benchmark, change, classify, forecast
from covercube.report.evidence.chapter import Chapter, Evidence

__all__ = ["Evidence", "chapters"]


def chapters(evidence: Evidence) -> list[Chapter]:
    stages = {"forecast": forecast, "benchmark": benchmark, "classify": classify, "change": change}
    return [module.chapter(evidence) for stage, module in stages.items() if evidence.metrics[stage]]
