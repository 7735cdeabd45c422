"""Monthly weather of the dry tropics, on a grid of degrees that is far coarser than the imagery."""

from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray
from pyproj import Transformer
from scipy.ndimage import map_coordinates

from covercube.core.grid import Grid
from covercube.core.periods import Period, add_months
from covercube.simulate.noise import Image, smooth, stream

_STEP = 0.05
_RAIN = (115, 105, 65, 35, 32, 28, 22, 20, 18, 38, 60, 92)
_TMAX = (34, 33, 32, 29, 26, 23, 23, 25, 29, 32, 33, 34)
_YEARS, _SEASONS, _STORMS = 0.25, 0.35, 0.2  # the standard deviations of log rain at each scale


@dataclass(frozen=True)
class Climate:
    """`lat` ascends, as SILO's does. `places` is each image pixel's fractional row and column in this grid."""

    seed: int
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    places: NDArray[np.float64]

    @staticmethod
    def over(seed: int, grid: Grid) -> "Climate":
        rows, cols = np.indices(grid.shape) + 0.5
        lon, lat = Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*(grid.transform @ (cols, rows)))
        lats, lons = (_STEP * np.arange(v.min() // _STEP - 1, v.max() // _STEP + 3) for v in (lat, lon))
        return Climate(seed, lats.round(2), lons.round(2), np.stack([lat - lats[0], lon - lons[0]]) / _STEP)

    def month(self, first: date) -> tuple[Image, Image]:
        """The month's rain in mm and its mean daily maximum temperature in degrees Celsius, each (lat, lon)."""
        year, season = divmod(first.year * 12 + first.month, 12)  # December begins the next year
        rng, shape = stream(self.seed, "weather", first), (self.lat.size, self.lon.size)
        wetness = (
            _YEARS * stream(self.seed, "wet year", year).standard_normal()
            + _SEASONS * stream(self.seed, "wet season", year, season // 3).standard_normal()
            + _STORMS * smooth(rng, shape, 2)
        )
        rain = _RAIN[first.month - 1] * np.exp(wetness - (_YEARS**2 + _SEASONS**2 + _STORMS**2) / 2)
        tmax = _TMAX[first.month - 1] - 2 * wetness + 0.7 * rng.standard_normal()
        return rain.round(1).astype(np.float32), tmax.round(1).astype(np.float32)

    def season(self, period: Period) -> tuple[Image, Image]:
        """The season's total rain and mean temperature, at each pixel of the imagery."""
        rain, tmax = zip(*(self.month(first) for first in months(period)), strict=True)
        return self._refine(np.sum(rain, axis=0)), self._refine(np.mean(tmax, axis=0))

    def _refine(self, coarse: Image) -> Image:
        return np.asarray(map_coordinates(coarse, self.places, order=1), np.float32)


def months(period: Period) -> list[date]:
    return [add_months(period.start, index) for index in range(period.months)]


def normal_rain(period: Period) -> float:
    return sum(_RAIN[first.month - 1] for first in months(period))
