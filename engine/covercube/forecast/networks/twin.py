"""The forest twin of Jiang et al.: a convolutional encoder, an LSTM, and a generator that is told the block."""

import torch
from torch import Tensor, nn

from covercube.forecast.networks.recurrent import masked_mse

_CODED = 8  # channels of the encoder's output, and of the generator's first image


class Twin(nn.Module):
    """Windows are (batch, period, band, size, size) in physical units, with NaN for gaps; `size` is a multiple of 8.

    `scaling` holds each block's minimum and span for each band, as (block, 2, band).
    """

    scaling: Tensor

    def __init__(self, bands: int, blocks: int, size: int, layers: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.bits, side, width = max(1, (blocks - 1).bit_length()), size // 8, 4 * filters
        self.encoder = nn.Sequential(
            nn.Conv2d(bands, filters, kernel + 1, stride=2, padding=kernel // 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(filters, _CODED, kernel + 3, stride=4, padding=kernel // 2),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
        )
        self.lstm = nn.LSTM(_CODED * side**2, width, layers, batch_first=True)
        self.generator = nn.Sequential(
            nn.Linear(width + self.bits, width),
            nn.LeakyReLU(0.2),
            nn.Linear(width, filters * side**2),
            nn.Unflatten(1, (filters, side, side)),
            *(part for _ in range(2) for part in (nn.LeakyReLU(0.2), nn.ConvTranspose2d(filters, filters, 4, 2, 1))),
            nn.LeakyReLU(0.2),
            nn.ConvTranspose2d(filters, bands, 4, 2, 1),
        )
        self.register_buffer("scaling", torch.ones(blocks, 2, bands))
        for layer in (*self.encoder, *self.generator[:-1]):
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, 0.2)  # torch's own start fades the input over this many layers

    def scaled(self, window: Tensor, block: Tensor) -> Tensor:
        """Each block's training range becomes -1 to 1."""
        minimum, span = self.scaling[block, :, None, :, None, None].unbind(1)
        return 2 * (window - minimum) / span - 1

    def forward(self, window: Tensor, block: Tensor) -> Tensor:
        """The next image, from a scaled window. The generator is given the block's number in binary."""
        images = _gap_filled(window)
        vectors = self.encoder(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        code = (block[:, None] >> torch.arange(self.bits, device=block.device) & 1) * 2 - 1
        image: Tensor = self.generator(torch.cat([self.lstm(vectors)[0][:, -1], code], 1))
        return image.float()

    def loss(self, window: Tensor, block: Tensor) -> Tensor:
        """The mean squared error of the window's last image, predicted from the others."""
        window = self.scaled(window, block)
        return masked_mse(self(window[:, :-1], block), window[:, -1])

    def forecast(self, window: Tensor, block: Tensor, horizon: int) -> Tensor:
        """The next `horizon` images in physical units, each predicted from the ones before it."""
        window = self.scaled(window, block)
        context = window.shape[1]
        for _ in range(horizon):
            window = torch.cat([window, self(window[:, -context:], block)[:, None]], 1)
        minimum, span = self.scaling[block, :, None, :, None, None].unbind(1)
        return (window[:, context:] + 1) / 2 * span + minimum


def _gap_filled(window: Tensor) -> Tensor:
    """A gap takes the pixel's mean over the window, or else the middle of the block's range."""
    return torch.where(window.isnan(), window.nanmean(1, keepdim=True).nan_to_num(), window)
