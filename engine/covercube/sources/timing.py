"""When each observation was made and how long it stands for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from statistics import median

from covercube.core.periods import MONTHS, Span, add_months, midnight
from covercube.sources.scene import TIMELESS, Observation, Scene

Every = int | timedelta | None
"""The spacing of a series: whole months, a fixed duration, or none for irregular scenes."""

DAY = timedelta(1)


def parse_every(text: str) -> Every:
    if text == "scene":
        return None
    count, _, unit = text.rpartition(" ")
    months = dict[str, int](MONTHS.items())
    return months.get(text) or timedelta(**{f"{unit.removesuffix('s')}s": int(count or 1)})


def schedule(scenes: Sequence[Scene], every: str | None, longitude: Callable[[Scene], float]) -> list[Scene]:
    """Give observations the durations that their spacing implies, and move instants to their solar day."""
    stamps = sorted(
        {each.start for scene in scenes for each in scene.observations if each.end is None} - {datetime.min}
    )
    spacing = parse_every(every) if every else _spacing(stamps)
    following = dict(pairwise(stamps))
    clocked = len({stamp.time() for stamp in stamps}) > 1 or any(stamp.minute or stamp.second for stamp in stamps)

    def place(scene: Scene, each: Observation) -> Observation:
        start = each.start
        if each.end is not None or start == datetime.min:
            return each
        if isinstance(spacing, int):
            first = date(start.year, 1, 1) if spacing >= 12 and start.day > 1 else start.date().replace(day=1)
            return Observation(midnight(first), midnight(add_months(first, spacing)), each.place)
        if spacing is not None and spacing < DAY:
            return Observation(start, start + spacing, each.place)
        if clocked and start.time() != time() and spacing != DAY:
            start += timedelta(hours=longitude(scene) / 15)
        start = midnight(start)
        if spacing is None:
            return Observation(start, None, each.place)
        # A series of composites restarts each year, which cuts the year's last one short.
        room = following.get(each.start, datetime.max) - each.start
        return Observation(start, start + (timedelta(room.days) if DAY <= room < spacing else spacing), each.place)

    return [replace(scene, observations=tuple(place(scene, each) for each in scene.observations)) for scene in scenes]


def _spacing(stamps: list[datetime]) -> Every:
    """The step of a regular series, which may have gaps. Times that differ in their minutes are scenes."""
    if len(stamps) < 2 or len({(stamp.minute, stamp.second) for stamp in stamps}) > 1:
        return None
    months = [(later.year - earlier.year) * 12 + later.month - earlier.month for earlier, later in pairwise(stamps)]
    days = {stamp.day for stamp in stamps}
    monthly = len(days) == 1 or days <= {14, 15, 16, 17} or all((stamp + DAY).day == 1 for stamp in stamps)
    if monthly and min(months) in (1, 3, 12) and (len(stamps) > 2 or days == {1}):
        return min(months)
    gaps = [later - earlier for earlier, later in pairwise(stamps)]
    step, count = Counter(gaps).most_common(1)[0]
    regular = count >= 0.6 * len(gaps) and (count > 1 or step <= DAY)
    return step if regular and step <= 31 * DAY else None


def for_running_totals(scene: Scene) -> Scene:
    """A total that restarts each day is whole only at the next midnight, so that stamp stands for the day."""
    totals = (each for each in scene.observations if each.start.time() == time() and each != TIMELESS)
    return replace(scene, observations=tuple(Observation(each.start - DAY, each.start, each.place) for each in totals))


def covered(scenes: Sequence[Scene], latency: int) -> Span | None:
    """From the day after the observation that would precede the first, to the day that would follow the last.

    A period between those days has every observation that it can get. None if there is only one instant to go by.
    """
    observations = sorted(
        {each[:2] for scene in scenes for each in scene.observations} - {TIMELESS[:2]}, key=lambda each: each[0]
    )
    if not observations:
        return None
    gaps = [later[0] - earlier[0] for earlier, later in pairwise(observations) if later[0] > earlier[0]]
    revisit = timedelta(median(gap / DAY for gap in gaps)) if gaps else None
    (first, first_end), (last, last_end) = observations[0], observations[-1]
    if revisit is None and last_end is None:
        return None
    before = first - (first_end - first if first_end else revisit or DAY)
    after = last_end or last + (revisit or DAY)
    whole_months = first_end and first.day == first_end.day == 1
    start = first.date() if whole_months or before > first - DAY else before.date() + DAY
    return Span(start, min(after.date(), date.today() - timedelta(latency)))
