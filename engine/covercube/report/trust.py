"""How far the forecast can be trusted, in the few figures that the first page gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covercube.report.story import Story


@dataclass(frozen=True)
class Trust:
    """`misses` is each method's mean absolute error one period ahead, and `held` the share of 90% intervals that held.

    `gains` is, by lead, how much smaller the model's error is than the best baseline's, over all the test pixels.
    """

    misses: Mapping[str, float]
    held: float | None
    gains: Sequence[float]
    periods: int
    saw_periods: bool

    @staticmethod
    def of(metrics: Mapping[str, Any], target: str | None) -> "Trust | None":
        """From the forecast stage's metrics; None if no test period has been observed."""
        rows = [row for row in metrics.get("scores", ()) if row["target"] == target and "," not in row["method"]]
        leads = [
            {row["method"]: row["mae"] for row in rows if row["lead"] == lead}
            for lead in sorted({row["lead"] for row in rows})
        ]
        if not leads:
            return None
        best = [min(error for method, error in errors.items() if method != "model") for errors in leads]
        gains = [
            1 - errors["model"] / simple if simple else -float(errors["model"] > 0)
            for errors, simple in zip(leads, best, strict=True)
        ]
        held = next(row["coverage_90"] for row in rows if row["method"] == "model")
        return Trust(leads[0], held, gains, metrics["test"]["periods"], metrics["test"]["held_out"] != "periods")

    def on(self, stories: Sequence[Story]) -> "Trust":
        """With the errors of these zones' own means, in place of those of everybody's pixels."""
        tested = [story.misses for story in stories if story.misses]
        misses = {
            method: float(np.concatenate([each[method] for each in tested]).mean()) for method in (tested or [{}])[0]
        }
        inside, intervals = np.sum([story.held for story in stories], axis=0)
        return Trust(misses, inside / intervals if intervals else None, self.gains, self.periods, self.saw_periods)

    @property
    def useful_leads(self) -> int:
        """For how many leads in a row the model is at least 1% better than every baseline."""
        return next((lead for lead, gain in enumerate(self.gains) if gain < 0.01), len(self.gains))
