"""The default model: a blend of simple forecasts, which a small recurrent network may adjust. It works pixel by pixel.

Only `adjusting` imports torch, and only a model whose network is in use imports that.
"""

from covercube.forecast.models.default.fitting import fit
from covercube.forecast.models.default.forecasting import predict

__all__ = ["fit", "predict"]
