"""The recipe's `change` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from covercube.core.settings import Settings, Several, When

Count = Annotated[int, Field(ge=1)]


class Change(Settings):
    """`order` lists classes from the best condition to the worst.

    `by` is the period whose classes divide the table of changes; without it, each pixel's last class does.
    `categories` holds the fewest changes that count as mild, moderate and profound.
    """

    shorthand = "of"

    of: str = "classes"
    order: Several[str] = ()
    by: When | None = None
    categories: tuple[Count, Count, Count] = (1, 2, 3)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if len(self.order) == 1:
            raise ValueError("`order` needs at least two classes, from the best condition to the worst")
        if not self.categories[0] < self.categories[1] < self.categories[2]:
            raise ValueError("`categories` must rise: the fewest changes that are mild, moderate and profound")
        return self
