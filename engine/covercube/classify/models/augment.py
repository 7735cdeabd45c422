"""Random changes to training patches, made on the device a batch at a time."""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional

_CHANCES = {"flip": 0.5, "turn": 1.0, "affine": 0.3, "perspective": 0.2, "noise": 0.2, "blur": 0.1, "sharpen": 0.1}
_NOISE = 0.1  # of a band's standard deviation


def augment(images: Tensor, labels: Tensor, kinds: Collection[str]) -> tuple[Tensor, Tensor]:
    """`images` is (patch, band, y, x), standardised; `labels` is (patch, y, x), with -1 where there is none."""

    def drawn(kind: str) -> Tensor:
        return (torch.rand(len(images), device=images.device) < _CHANCES[kind] * (kind in kinds)).float()

    with torch.autocast(images.device.type, enabled=False):
        grid = _warp(drawn("flip"), drawn("turn"), drawn("affine"), drawn("perspective"), images.shape[-1])
        images = functional.grid_sample(images, grid, align_corners=False)
        moved = functional.grid_sample(labels[:, None].float() + 1, grid, "nearest", align_corners=False)
        detail = images - functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        images = images + detail * (drawn("sharpen") / 2 - drawn("blur"))[:, None, None, None]
        images = images + torch.randn_like(images) * _NOISE * drawn("noise")[:, None, None, None]
    return images, moved[:, 0].long() - 1


def _warp(flip: Tensor, turn: Tensor, affine: Tensor, perspective: Tensor, side: int) -> Tensor:
    """Where each output pixel reads from, for `grid_sample`. Flips and quarter turns land on pixel centres."""

    def spread(limit: float) -> Tensor:
        return (torch.rand_like(flip) * 2 - 1) * limit

    angle = turn * torch.randint_like(flip, 4) * math.pi / 2 + affine * spread(math.pi / 4)
    scale, mirror = torch.exp(affine * spread(0.2)), 1 - 2 * flip
    cos, sin = scale * torch.cos(angle), scale * torch.sin(angle)
    rows = (
        (cos * mirror, -sin, affine * spread(0.2)),
        (sin * mirror, cos, affine * spread(0.2)),
        (perspective * spread(0.1), perspective * spread(0.1), torch.ones_like(flip)),
    )
    homography = torch.stack([torch.stack(row, -1) for row in rows], -1)
    centres = (torch.arange(side, device=flip.device) * 2 + 1) / side - 1
    x, y = torch.meshgrid(centres, centres, indexing="xy")
    points = torch.stack([x, y, torch.ones_like(x)], -1) @ homography[:, None]
    return points[..., :2] / points[..., 2:]
