"""A user's ratings of zones, read from a table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from covercube.benchmark.section import Ratings
from covercube.core.errors import InputError
from covercube.core.sheets import Sheet, read_sheet
from covercube.core.spelling import spelling

_IDS = ("zone", "name", "id", "parcel", "paddock", "site")
_ORDERS = (("a", "b", "c", "d"), ("very good", "good", "fair", "poor", "very poor"))
_FEWEST = 2  # zones in each group


@dataclass(frozen=True)
class Rated:
    """By zone: whether its management is poor, and the rank of its condition, from 0 for the best."""

    poor: dict[str, bool]
    condition: dict[str, float]
    year: int


def read_ratings(ratings: Ratings, zones: Sequence[str], zone_id: str | None, scored: Sequence[int]) -> Rated:
    if ratings.year and ratings.year not in scored:
        raise InputError(
            f"benchmark.ratings.year: {ratings.year} is not scored. Give one from {scored[0]} to {scored[-1]}."
        )
    ids = [ratings.id] if ratings.id else [zone_id or "zone", *_IDS]
    sheet = read_sheet(ratings.path, [*ids, ratings.management or "management", ratings.condition or "condition"])
    management, condition = ratings.management or sheet.find("management"), ratings.condition or sheet.find("condition")
    if not (management or condition):
        raise InputError(
            f"{ratings.path} has no column 'management' or 'condition'. It has: {', '.join(sheet.columns)}. "
            "Say which is which in benchmark.ratings."
        )
    column = sheet.find(*ids) or ids[0]
    poor = _ranks(sheet, management, ["good", "poor"]) if management else {}
    ranks = _ranks(sheet, condition, ratings.order or _order(sheet, condition)) if condition else {}
    names = _zones(sheet, column, sorted({*poor, *ranks}), zones)
    groups = [list(poor.values()).count(rank) for rank in (0, 1)]
    if (poor or not ranks) and min(groups) < _FEWEST:
        raise InputError(
            f"{ratings.path} rates {groups[0]} zones good and {groups[1]} poor. Rate at least {_FEWEST} of each."
        )
    by_zone = {names[row]: bool(rank) for row, rank in poor.items()}, {names[row]: rank for row, rank in ranks.items()}
    return Rated(*by_zone, ratings.year or scored[-1])


def _ranks(sheet: Sheet, column: str, order: Sequence[str]) -> dict[int, float]:
    """Each rated row's place in the order. Without one, the cells are numbers."""
    if not order:
        return {row: number for row, number in enumerate(sheet.numbers(column)) if number == number}
    ranks = {spelling(word): rank for rank, word in enumerate(order)}
    words = {row: spelling(word) for row, word in enumerate(sheet.words(column)) if word}
    for row in (row for row, word in words.items() if word not in ranks):
        raise sheet.error(row, column, f"is not one of {', '.join(order)}. Correct it, or leave it blank.")
    return {row: ranks[word] for row, word in words.items()}


def _order(sheet: Sheet, column: str) -> Sequence[str]:
    """The usual scale that most of the cells belong to, or none for numbers."""
    words = [spelling(word) for word in sheet.words(column) if word]
    if all(word[:1].isdigit() for word in words):
        return ()
    order = max(_ORDERS, key=lambda order: sum(word in order for word in words))
    if not any(word in order for word in words):
        raise InputError(
            f"benchmark.ratings.order: list the classes of '{column}' in {sheet.href} from best to worst. "
            f"It has: {', '.join(sorted(set(words)))}."
        )
    return order


def _zones(sheet: Sheet, column: str, rows: Sequence[int], zones: Sequence[str]) -> dict[int, str]:
    """The zone that each of these rows rates: by its name, or else by the one name that it is a spelling of."""
    exact, spellings, names, found = set(zones), defaultdict(list), sheet.texts(column), dict[str, int]()
    for zone in zones:
        spellings[spelling(zone)].append(zone)
    for row in rows:
        matches = [names[row]] if names[row] in exact else spellings[spelling(names[row])]
        if len(matches) != 1:
            nearest = get_close_matches(names[row], matches or zones, n=1)
            guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
            raise sheet.error(row, column, f"is not one of the zones. {guess}Correct it, or remove the row.")
        if found.setdefault(matches[0], row) != row:
            raise sheet.error(row, column, "is rated twice. Keep one of its rows.")
    return {row: zone for zone, row in found.items()}
