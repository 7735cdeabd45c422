"""Which periods the cube holds, and which scenes belong to each."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

from covercube.core.errors import InputError
from covercube.core.periods import Period, Span
from covercube.cube.section import Time
from covercube.sources.discovery import ALL_TIME, Feed
from covercube.sources.scene import Observation, Scene
from covercube.sources.timing import covered


def is_static(feeds: Sequence[Feed]) -> bool:
    return all(feed.timeless and feed.era == ALL_TIME for feed in feeds)


def coverage(feeds: Sequence[Feed], time: Time) -> Span | None:
    """The days that a layer's sources cover between them, or None if they have no dated scene."""
    spans = []
    for feed in feeds:
        if feed.timeless:
            spans.append(feed.era)
        elif feed.scenes:
            span = covered(feed.scenes, feed.source.latency)
            only = time.calendar.period(feed.scenes[0].observations[0].start.date())
            spans.append(span or Span(only.start, only.end))
    return Span(min(span.start for span in spans), max(span.end for span in spans)) if spans else None


def choose_periods(time: Time, feeds: Mapping[str, Sequence[Feed]], published: Sequence[Period]) -> tuple[Period, ...]:
    """By default, the periods that every layer covers. A published cube keeps its start, and never shrinks."""
    if not (time.step or time.periods):
        _refuse_yearly([feed for each in feeds.values() for feed in each])
    dated = {name: coverage(each, time) for name, each in feeds.items() if not is_static(each)}
    if time.periods:
        periods = time.listed
    elif not dated and not (time.start and time.end):
        return ()
    else:
        spans = [span for span in dated.values() if span]
        start = (
            time.start.start
            if time.start
            else published[0].start
            if published
            else max((s.start for s in spans), default=date.min)
        )
        end = time.end.end if time.end else min((span.end for span in spans), default=date.max)
        if start == date.min or end == date.max:
            raise InputError(
                "time: no layer has dated scenes to take the range from. Give `time.start` and `time.end`."
            )
        periods = time.calendar.within(start, min(end, date.today()))
        if not (periods or published):
            held = "; ".join(
                f"{name} covers {span.start} to {span.end}"
                for name, span in dated.items()
                if span and span.start > date.min
            )
            raise InputError(
                f"time: no whole {time.calendar.step} lies between {start} and {min(end, date.today())}"
                f"{held and f' ({held})'}. Set `time.start` and `time.end` to span at least one."
            )
    return tuple(published) if tuple(published[: len(periods)]) == periods else periods


def _refuse_yearly(feeds: Sequence[Feed]) -> None:
    """In the default seasons a yearly map would fill one season in four, and the first map would be left out."""
    for feed in (feed for feed in feeds if feed.scenes and not feed.timeless):
        seen = [each for scene in feed.scenes for each in scene.observations]
        if all(each.end and (each.end - each.start).days >= 365 for each in seen):
            years = sorted({each.start.year for each in seen})
            gaps = len(years) <= years[-1] - years[0]
            raise InputError(
                f"time: '{feed.name}' holds whole years, and the default step is a season. "
                f"Set `time: {{{f'periods: {years}' if gaps else 'step: year'}}}`."
            )


def by_period(feeds: Sequence[Feed], periods: Sequence[Period], months: Sequence[int]) -> list[list[Scene]]:
    """Each period's scenes, cut down to their observations in it, and in these months if any are given."""
    sorted_in: list[list[Scene]] = [[] for _ in periods]
    starts, ends = [period.start for period in periods], [period.end for period in periods]
    for feed in feeds:
        for scene in feed.scenes:
            if feed.timeless:
                for step in (step for step, start in enumerate(starts) if feed.era.start <= start < feed.era.end):
                    sorted_in[step].append(scene)
                continue
            parts: dict[int, list[Observation]] = defaultdict(list)
            for observation in scene.observations:
                day = observation.start.date()
                step = bisect_right(starts, day) - 1
                if step >= 0 and day < ends[step] and (not months or day.month in months):
                    parts[step].append(observation)
            for step, observations in parts.items():
                sorted_in[step].append(replace(scene, observations=tuple(observations)))
    return sorted_in
