"""Good against poor management, in zones that are each measured for several years.

A zone's years are correlated. As in the paper, several forms of that correlation are fitted by residual maximum
likelihood, and the one with the best Schwarz criterion weights the F tests.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import toeplitz
from scipy.optimize import minimize
from scipy.stats import f as f_distribution
from statsmodels.regression.linear_model import OLS
from statsmodels.tsa.arima_process import arma_acf

Floats = NDArray[np.float64]


def _autoregressive(years: int, first: float, second: float = 0) -> Floats:
    """From its partial autocorrelations, which may each lie anywhere between -1 and 1."""
    return np.asarray(arma_acf([1, -first * (1 - second), -second], [1], max(years, 3))[:years])


def _lasting(years: int, share: float, first: float = 0) -> Floats:
    """A share of the variance is the zone's own, in every year."""
    return abs(share) + (1 - abs(share)) * _autoregressive(years, first)


# Each form's number of parameters, and its correlation at each lag.
_FORMS: dict[str, tuple[int, Callable[..., Floats]]] = {
    "uniform": (1, _lasting),
    "AR(1)": (1, _autoregressive),
    "AR(2)": (2, _autoregressive),
    "uniform + AR(1)": (2, _lasting),
}


def repeated_measures(values: Floats, poor: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """Tests of management, year and their interaction. `values` is (zone, year), with NaN for a gap.

    `effect` is good less poor, averaged over the years. A year that lacks either group is left out.
    """
    seen = ~np.isnan(values)
    seen &= seen[poor].any(axis=0) & seen[~poor].any(axis=0)
    zones, years = int(seen.any(axis=1).sum()), int(seen.any(axis=0).sum())
    within = int(seen.sum()) - zones - 2 * (years - 1)
    if zones < 4 or seen.sum() <= 2 * years:
        return [{"test": "management", "zones": zones, "p": np.nan}]
    panel = _Panel(values, seen, poor)
    fits = {name: panel.fit(*form) for name, form in _FORMS.items() if form[0] < years and within > 0}
    form = min(fits, key=lambda name: fits[name][0], default="none")
    fitted = OLS(*panel.whitened(fits[form][1] if fits else np.eye(values.shape[1])[0])[:2]).fit()
    steps, evenly = np.diff(np.eye(years), axis=0), np.full((1, years), 1 / years)
    tests = {"management": (np.kron([1, -1], evenly), zones - 2)}
    if fits:
        tests |= {"year": (np.kron([1, 1], steps), within), "management x year": (np.kron([1, -1], steps), within)}
    rows = [{"test": name, "zones": zones, **_f_test(fitted, *test)} for name, test in tests.items()]
    rows[0] |= {"effect": float(tests["management"][0][0] @ fitted.params), "correlation": form}
    return rows


def _f_test(fitted: Any, contrast: Floats, freedom: int) -> dict[str, Any]:
    f = float(fitted.f_test(contrast).fvalue)
    return {"F": f, "df": f"{len(contrast)}, {freedom}", "p": float(f_distribution.sf(f, len(contrast), freedom))}


class _Panel:
    """Zones in sets that have the same years. The model has a mean for each group and year, good ones first."""

    def __init__(self, values: Floats, seen: NDArray[np.bool_], poor: NDArray[np.bool_]) -> None:
        self._years, self._zones = values.shape[1], int(seen.any(axis=1).sum())
        kept = np.eye(self._years)[:, seen.any(axis=0)]
        design = np.stack([np.kron(group, kept) for group in np.eye(2)])[poor.astype(int)]
        table = np.concatenate([values[..., None], design], axis=-1)
        patterns, places = np.unique(seen, axis=0, return_inverse=True)
        self._sets = [(own, table[places == index][:, own]) for index, own in enumerate(patterns) if own.any()]

    def whitened(self, correlations: Floats) -> tuple[Floats, Floats, float]:
        """The values and the design with the correlation taken out, and the log of its determinant."""
        matrix, parts, determinant = toeplitz(correlations), [], 0.0
        for own, table in self._sets:
            root = np.linalg.cholesky(matrix[own][:, own])
            parts.append((np.linalg.inv(root) @ table).reshape(-1, table.shape[-1]))
            determinant += 2 * len(table) * np.log(root.diagonal()).sum()
        joined = np.concatenate(parts)
        return joined[:, 0], joined[:, 1:], determinant

    def fit(self, count: int, form: Callable[..., Floats]) -> tuple[float, Floats]:
        """The Schwarz criterion of a form of correlation at its best, and that correlation."""
        bounds = [(-0.99, 0.99)] * count
        best = minimize(lambda p: self._deviance(form(self._years, *p)), np.full(count, 0.3), bounds=bounds)
        return best.fun + count * np.log(self._zones), form(self._years, *best.x)

    def _deviance(self, correlations: Floats) -> float:
        values, design, determinant = self.whitened(correlations)
        normal = design.T @ design
        squares = np.square(values - design @ np.linalg.solve(normal, design.T @ values)).sum()
        return float(
            (len(values) - len(normal)) * np.log(squares + 1e-300) + determinant + np.linalg.slogdet(normal)[1]
        )
