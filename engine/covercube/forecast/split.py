"""Chooses the periods and sites that train, validate and test a model."""

from collections.abc import Sequence

import numpy as np

from covercube.core.errors import InputError
from covercube.core.grid import Window
from covercube.forecast.card import Split, area_of
from covercube.forecast.history import no_values, training_periods
from covercube.forecast.section import Forecast
from covercube.learn.tiling import Patches
from covercube.store import Published

MOST_BLOCKS = 4096
_WELL_FILLED = 0.5
_CHOICE = 8  # squares with any values that are looked at for each site, where few are well filled


def twin_blocks(shape: tuple[int, int], size: int) -> Patches:
    return Patches(shape, size, size // 4)


def check_trainable(cube: Published, section: Forecast) -> None:
    """Refuse a history or an area that cannot be split, from the cube's layout alone."""
    training_periods(cube, section)
    if section.split == "sites":
        _by_site(tuple(_squares(cube, section.site_size)[: section.sites]), section)
    if section.model == "twin":
        lattice = twin_blocks(cube.grid.shape, section.site_size)
        if (count := len({block for tile in cube.tiles for block in lattice.covering(tile)})) > MOST_BLOCKS:
            raise InputError(
                f"forecast: the twin would have {count:,} blocks, and its limit is {MOST_BLOCKS:,}. "
                "Raise `site_size`, or use a smaller area or a coarser grid."
            )


def choose(cube: Published, section: Forecast) -> Split:
    """The split for a new model. It depends on no value from the test periods."""
    count, by_site = training_periods(cube, section), section.split == "sites"
    if section.model == "twin":
        sites, sampled = _blocks(cube, section, count), False
    else:
        sites, sampled = draw_sites(cube, section, count, always=by_site)
    train, validation, test = _by_site(sites, section) if by_site else (sites, (), sites)
    until, whole_record = cube.periods[count - 1].end, by_site and not section.test_from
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
    size, cells = section.site_size, _squares(cube, section.site_size)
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


def _squares(cube: Published, size: int) -> list[Window]:
    return list(dict.fromkeys(cell & cube.grid.window for tile in cube.tiles for cell in tile.cells(size, size)))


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
    blocks: dict[Window, None] = {}
    for tile in cube.tiles:
        seen = np.zeros(tile.shape, bool)
        for step in range(count):
            seen |= np.isfinite(cube.array(section.target[0]).read(step, tile))
        blocks.update({block: None for block in lattice.covering(tile) if seen[(block & tile).inside(tile)].any()})
    if not blocks:
        raise no_values(section.target[0], cube, range(count))
    return tuple(blocks)
