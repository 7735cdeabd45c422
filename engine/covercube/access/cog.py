"""One image of a store as a Cloud-Optimized GeoTIFF."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from numpy.typing import NDArray

from covercube.access.legends import Legend
from covercube.access.saving import drafted
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.store import Array

_BLOCK = 512
_PIECE = 2048


@dataclass(frozen=True)
class WriteCog:
    """The task that writes a window of one step and lead. Packed values are unpacked, as few readers would do it."""

    array: Array
    step: int
    lead: int
    window: Window
    tags: Mapping[str, str]
    legend: Legend
    file: Location

    def __call__(self) -> None:
        whole = self.array.variable.categorical
        with drafted(self.file) as draft:
            self._write_plain(f"{draft}.tif")
            rasterio.shutil.copy(
                f"{draft}.tif",
                draft,
                driver="COG",
                compress="DEFLATE",
                level=1,
                predictor="NO" if whole else "YES",
                blocksize=_BLOCK,
                overview_resampling="MODE" if whole else "AVERAGE",
                bigtiff="IF_SAFER",
            )

    def _write_plain(self, path: str) -> None:
        """GDAL makes a COG only by copying. Piece by piece, the image never has to fit in memory."""
        variable, box, (dtype, nodata) = self.array.variable, self.array.grid.crop(self.window), self._type
        place = {"width": box.width, "height": box.height, "crs": self.array.grid.crs, "transform": box.affine}
        layout = {"count": 1, "tiled": True, "sparse_ok": True, "bigtiff": "IF_SAFER"}
        with rasterio.open(path, "w", "GTiff", dtype=dtype, nodata=nodata, **place, **layout) as image:
            image.update_tags(**self.tags)
            image.update_tags(1, **{f"CLASS_{code}": name for code, name in variable.classes.items()})
            image.descriptions, image.units = [variable.name], [variable.attrs.get("units", "")]
            if self.legend and dtype in ("uint8", "uint16"):
                colours = {code: (*bytes.fromhex(colour[1:]), 255) for code, (_, colour) in self.legend.items()}
                image.write_colormap(1, colours)
            for piece in self.window.split(_PIECE):
                _, rows, cols = piece.inside(self.window)
                image.write(self._read(piece), 1, ((rows.start, rows.stop), (cols.start, cols.stop)))

    @property
    def _type(self) -> tuple[str, float | None]:
        """A GeoTIFF has colours only for unsigned codes of up to 16 bits, and older GDAL misreads signed bytes."""
        variable = self.array.variable
        if variable.scale is not None or np.dtype(variable.dtype).kind == "f":
            return "float32", np.nan
        if variable.dtype == "int32" and self.legend and all(0 <= code < 65535 for code in self.legend):
            return "uint16", 65535
        return "int16" if variable.dtype == "int8" else variable.dtype, variable.missing

    def _read(self, piece: Window) -> NDArray[Any]:
        dtype, nodata = self._type
        values = (self.array.read if dtype == "float32" else self.array.read_stored)(self.step, piece)
        values = values.reshape(-1, *piece.shape)[max(0, self.lead - 1)]
        if dtype != "float32" and nodata is not None:
            values = np.where(values == self.array.variable.missing, nodata, values)
        return values.astype(dtype, copy=False)
