"""The accuracy of a class map, and class areas corrected for its errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

Z95 = 1.96


def confusion(mapped: NDArray[Any], reference: NDArray[Any], classes: int) -> NDArray[np.int64]:
    """Count pairs of class indices. Rows are the map's classes, and columns the reference's."""
    pairs = mapped.astype(np.int64).ravel() * classes + reference.ravel()
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    """NaN where the whole is nothing."""
    return np.asarray(np.asarray(part) / np.where(np.asarray(whole) > 0, whole, np.nan), np.float64)


class Accuracy:
    """Scores from 0 to 1 of a confusion matrix whose rows are the map's classes. An undefined one is NaN."""

    def __init__(self, counts: ArrayLike) -> None:
        matrix = np.asarray(counts, np.float64)
        self._right, self._mapped, self._true = np.diagonal(matrix), matrix.sum(1), matrix.sum(0)

    @property
    def overall(self) -> float:
        return self._of_all(self._right.sum())

    @property
    def users(self) -> Floats:
        """The share of each mapped class that is right: precision."""
        return ratio(self._right, self._mapped)

    @property
    def producers(self) -> Floats:
        """The share of each true class that was found: recall."""
        return ratio(self._right, self._true)

    @property
    def f1(self) -> Floats:
        return ratio(2 * self._right, self._mapped + self._true)

    @property
    def weighted_f1(self) -> float:
        """F1, weighted by each class's share of the reference."""
        return self._of_all(np.nansum(self.f1 * self._true))

    @property
    def kappa(self) -> float:
        chance = self._of_all(self._of_all(self._mapped @ self._true))
        return float(ratio(self.overall - chance, 1 - chance))

    @property
    def quantity(self) -> float:
        """Disagreement from mapping too much or too little of a class (Pontius and Millones 2011)."""
        return self._of_all(np.abs(self._mapped - self._true).sum() / 2)

    @property
    def allocation(self) -> float:
        """Disagreement from mapping classes in the wrong places. With `quantity`, it is all the error."""
        return self._of_all((np.minimum(self._mapped, self._true) - self._right).sum())

    def scores(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("overall", "kappa", "weighted_f1", "quantity", "allocation")}

    def _of_all(self, count: float) -> float:
        return float(ratio(count, self._true.sum()))


@dataclass(frozen=True)
class Estimate:
    """`error` is the standard error: NaN if a stratum has only one sample."""

    value: Floats
    error: Floats

    @property
    def margin(self) -> Floats:
        """Half the width of the 95% interval."""
        return Z95 * self.error


class StratifiedSample:
    """Estimates for a whole map from a stratified random sample of it (Stehman 2014).

    `counts` is (stratum, mapped class, reference class), and `sizes` is each stratum's area in any unit.
    A stratum with an area but no sample leaves every estimate undefined.
    """

    def __init__(self, counts: ArrayLike, sizes: ArrayLike) -> None:
        sizes = np.asarray(sizes, np.float64)
        counts = np.asarray(counts)[sizes > 0]
        self._sizes = sizes[sizes > 0]
        self._samples = counts.sum((1, 2))
        self._shares = ratio(counts, self._samples[:, None, None])
        self._right = np.diagonal(self._shares, axis1=1, axis2=2)

    @staticmethod
    def by_map_class(counts: ArrayLike, sizes: ArrayLike) -> "StratifiedSample":
        """The strata are the map's classes, and `counts` is a confusion matrix (Olofsson and others 2014)."""
        matrix = np.asarray(counts)
        return StratifiedSample(np.eye(len(matrix), dtype=matrix.dtype)[:, :, None] * matrix, sizes)

    @property
    def population(self) -> Floats:
        """The confusion matrix of the whole map, as shares of its area."""
        return np.asarray(np.tensordot(self._sizes, self._shares, 1) / self._sizes.sum(), np.float64)

    @property
    def areas(self) -> Estimate:
        """Each class's true area, in the unit of the sizes."""
        true = self._shares.sum(1)
        share = self._share(true, np.ones_like(true))
        return Estimate(share.value * self._sizes.sum(), share.error * self._sizes.sum())

    @property
    def overall(self) -> Estimate:
        return self._share(self._right.sum(1), np.ones(len(self._sizes)))

    @property
    def users(self) -> Estimate:
        return self._share(self._right, self._shares.sum(2))

    @property
    def producers(self) -> Estimate:
        return self._share(self._right, self._shares.sum(1))

    def _share(self, part: Floats, whole: Floats) -> Estimate:
        """The ratio estimator, for the shares of each stratum that meet a condition and a wider one."""
        total = self._sizes @ whole
        value = ratio(self._sizes @ part, total)
        spread = part * (1 - value) ** 2 + (whole - part) * value**2 - (part - value * whole) ** 2
        variance = ratio(self._sizes**2, self._samples - 1) @ np.maximum(spread, 0)
        return Estimate(value, ratio(np.sqrt(variance), total))
