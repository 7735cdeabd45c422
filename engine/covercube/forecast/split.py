"""Chooses the periods and sites that train, validate and test a model."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from covercube.core.digest import fingerprint
from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.forecast.card import Split
from covercube.forecast.section import Forecast
from covercube.learn.tiling import Patches
from covercube.store import Published

MOST_BLOCKS = 4096
_WELL_FILLED = 0.5
_CHOICE = 8  # squares with any values that are looked at for each site, where few are well filled


def area_of(cube: Published) -> str:
    return fingerprint(cube.grid.to_json(), [(tile.row, tile.col) for tile in cube.tiles])


def step_of(cube: Published, day: date) -> int:
    """How many of the cube's periods end by this day."""
    return bisect_left([period.end.toordinal() for period in cube.periods], day.toordinal() + 1)


def twin_blocks(shape: tuple[int, int], size: int) -> Patches:
    return Patches(shape, size, size // 4)


def training_periods(cube: Published, section: Forecast) -> int:
    """How many periods come before the test ones, which are the last quarter unless the recipe says otherwise."""
    periods, step = cube.periods, cube.periods[0].step
    needed, total = _periods_needed(section, periods[0].per_year), len(periods)
    if section.test_from:
        count = step_of(cube, section.test_from.start)
        if count >= total:
            raise InputError(
                f"forecast.test_from: {section.test_from} is after the cube's last {step}, {periods[-1]}. "
                "Choose an earlier date, or leave it out."
            )
        cause, remedy = f"{count} before `test_from`", "Move `test_from` later, start earlier"
    else:
        count = total if section.split == "sites" else total - max(1, total // 4)
        cause, remedy = f"{total}, of which {total - count} are kept for the test", "Start earlier"
    if count < needed:
        raise InputError(
            f"forecast: the history is too short. With a horizon of {section.horizon}, the {section.model} model "
            f"needs {needed} {step}s to learn from, and the cube has {cause}. {remedy} or shorten `horizon`."
        )
    return count


def check_observed(cube: Published, section: Forecast, name: str, observed: NDArray[np.bool_]) -> None:
    """Empty periods at the start of a record are no history. `observed` says which training periods have values."""
    first, needed, step = (
        int(observed.argmax()),
        _periods_needed(section, cube.periods[0].per_year),
        cube.periods[0].step,
    )
    if len(observed) - first < needed:
        raise InputError(
            f"forecast: the history is too short. '{name}' has no values before {cube.periods[first]}, which leaves "
            f"{len(observed) - first} {step}s to learn from, and the {section.model} model needs {needed}. "
            f"Set `time.start` to {cube.periods[first]}, or move `test_from` later."
        )


def _periods_needed(section: Forecast, per_year: int) -> int:
    baselines = max(2 * per_year + 2, per_year + section.horizon + 3)
    if section.model == "default":
        return baselines
    return max(baselines, section.context + section.horizon + (0 if section.split == "sites" else section.horizon + 1))


def choose(cube: Published, section: Forecast) -> Split:
    """The split for a new model. It depends on no value from the test periods."""
    count = training_periods(cube, section)
    until = cube.periods[count - 1].end
    if section.model == "twin":
        blocks = _blocks(cube, section, count)
        return Split(
            area=area_of(cube),
            trained_until=until,
            test_from=until,
            train=blocks,
            validation=(),
            test=blocks,
            sampled=False,
        )
    sites, sampled = draw_sites(cube, section, count, always=section.split == "sites")
    train, validation, test = (sites, (), sites) if section.split == "time" else _by_site(sites, section)
    whole_record = section.split == "sites" and not section.test_from
    return Split(
        area=area_of(cube),
        trained_until=until,
        test_from=cube.periods[min(section.context, count - 1)].start if whole_record else until,
        train=train,
        validation=validation,
        test=test,
        sampled=sampled,
    )


def draw_sites(
    cube: Published, section: Forecast, count: int, *, always: bool = False
) -> tuple[tuple[Window, ...], bool]:
    """All the squares of a small area, or a random sample of a large one's; and whether it is a sample.

    Squares that were mostly observed in the two years before period `count` are preferred.
    """
    size, extent = section.site_size, cube.grid.window
    cells = list(dict.fromkeys(cell & extent for tile in cube.tiles for cell in tile.cells(size, size)))
    if len(cells) <= section.sites and not always:
        return tuple(cells), False
    recent, fill, full = range(max(0, count - 2 * cube.periods[0].per_year), count), {}, 0
    for index in np.random.default_rng(section.seed).permutation(len(cells)):
        if share := _seen(cube, section, recent, cells[index]) / size**2:
            fill[cells[index]], full = min(share, _WELL_FILLED), full + (share >= _WELL_FILLED)
        if full == section.sites or len(fill) == _CHOICE * section.sites:
            break
    if not fill:
        raise no_values(section.target[0], cube, recent)
    return tuple(sorted(fill, key=lambda cell: -fill[cell])[: section.sites]), True


def no_values(name: str, cube: Published, steps: range) -> InputError:
    return InputError(
        f"forecast: '{name}' has no values from {cube.periods[steps[0]]} to {cube.periods[steps[-1]]}, where the "
        "model must learn. Check that layer's source, mask and valid range."
    )


def _seen(cube: Published, section: Forecast, steps: Sequence[int], site: Window) -> int:
    """How many of the site's pixels have a value of the first target at any of these steps."""
    return int(np.isfinite(cube.array(section.target[0]).read(steps, site)).any(0).sum())


def _by_site(sites: tuple[Window, ...], section: Forecast) -> tuple[tuple[Window, ...], ...]:
    if len(sites) < 4:
        raise InputError(
            f"forecast.split: a split by sites needs at least 4, and the area has {len(sites)} of "
            f"{section.site_size} pixels square. Lower `site_size`, raise `sites`, or use `split: time`."
        )
    quarter = len(sites) // 4
    return sites[2 * quarter :], sites[:quarter], sites[quarter : 2 * quarter]


def _blocks(cube: Published, section: Forecast, count: int) -> tuple[Window, ...]:
    """The twin's overlapping blocks that hold any of the area."""
    lattice = twin_blocks(cube.grid.shape, section.site_size)
    touching = dict.fromkeys(block for tile in cube.tiles for block in lattice.covering(tile))
    if len(touching) > MOST_BLOCKS:
        raise InputError(
            f"forecast: the twin would have {len(touching):,} blocks, and its limit is {MOST_BLOCKS:,}. "
            "Raise `site_size`, or use a smaller area or a coarser grid."
        )
    blocks: dict[Window, None] = {}
    for tile in cube.tiles:
        seen = np.zeros(tile.shape, bool)
        for step in range(count):
            seen |= np.isfinite(cube.array(section.target[0]).read(step, tile))
        blocks.update({block: None for block in lattice.covering(tile) if seen[(block & tile).inside(tile)].any()})
    if not blocks:
        raise no_values(section.target[0], cube, range(count))
    return tuple(blocks)
