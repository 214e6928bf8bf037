"""Our small network over DINOv2's features: what each pixel is, and where drawn features lie.

`tools/face/train.py` makes its weights.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..pixels import pixel_centres
from . import dinov2, numbering

GRID = 24
SIZE = GRID * dinov2.PATCH
OUTSIDE = 0.5  # the grey that stands for whatever is beyond the picture
CLASSES = ("background", "skin", "hair", "rest")
FEATURE_LIMIT = 7.9
# The landmarks that a drawing has too. The others follow them.
KEY_POINTS = [
    *numbering.OVAL, *numbering.LIPS, *numbering.MOUTH, *numbering.NOSE_BRIDGE, *numbering.NOSE_BASE,
    *(n for part in (numbering.EYE, numbering.IRIS, numbering.BROW) for side in part.values() for n in side),
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Parsed:
    """Positions are 0..1 across the crop."""

    classes: Tensor  # [B,4,4*GRID,4*GRID] logits
    heat: Tensor  # [B,K,GRID*GRID] logits: the cell that holds each key point
    votes: Tensor  # [B,K,GRID*GRID,2] where each cell puts each key point
    presence: Tensor  # [B] logit that the crop is an upright head
    stylized: Tensor  # [B] logit

    def points(self) -> tuple[Tensor, Tensor]:
        """The key points [B,K,2], and how far the votes for each scatter [B,K]."""
        share = (self.heat * 2).softmax(-1)[..., None]
        points = (share * self.votes).sum(2)
        return points, (share * (self.votes - points[:, :, None]).square()).sum((2, 3)).sqrt()


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = (dilation * (size - 1) + 2 - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _double(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs * 4, 1), nn.PixelShuffle(2))


class Parser(nn.Module):
    """A U-Net whose coarsest level is fed by DINOv2."""

    mean_face: Tensor  # [478,3] frontal; the eyes are at y = 0 and the cheeks at x = -1 and 1
    mirror: Tensor  # [478] the landmark on the other side

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_conv(3, 16, 6, 4), _conv(16, 32, 4, 2), _conv(32, 64, 4, 2)])
        self.project = nn.Linear(dinov2.WIDTH * len(dinov2.TAPS), 160)
        self.join = _conv(160 + 64, 128, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(_conv(128, 64, dilation=dilation), nn.Conv2d(64, 128, 1)) for dilation in (1, 2, 1)
        )
        self.up = nn.ModuleList([_double(128, 32), _double(32, 16)])
        self.mix = nn.ModuleList([_conv(32, 32), _conv(16, 16)])
        self.coarse = nn.Conv2d(128, len(CLASSES), 1)
        self.fine = nn.Conv2d(16, len(CLASSES), 3, padding=1)
        self.locate = nn.Sequential(_conv(128, 192, 1), nn.Conv2d(192, len(KEY_POINTS) * 3, 1))
        self.judge = nn.Linear(128, 2)
        self.register_buffer("mean_face", torch.zeros(numbering.COUNT, 3))
        self.register_buffer("mirror", torch.zeros(numbering.COUNT, dtype=torch.long))

    def forward(self, images: Tensor, features: Tensor) -> Parsed:
        """`images` [B,SIZE,SIZE,3] and their `dinov2.patch_features`."""
        levels = [functional.interpolate(images.movedim(-1, 1) * 4 - 2, GRID * 16, mode="bilinear")]
        for step in self.down:
            levels.append(step(levels[-1]))
        tokens = self.project(features.clamp(-FEATURE_LIMIT, FEATURE_LIMIT)).movedim(-1, 1)
        cells = self.join(torch.cat([tokens, levels.pop()], 1))
        for block in self.blocks:
            cells = cells + block(cells)
        pixels = cells
        for up, mix in zip(self.up, self.mix, strict=True):
            pixels = mix(up(pixels) + levels.pop())
        coarse = functional.interpolate(self.coarse(cells).float(), scale_factor=4, mode="bilinear")
        located = self.locate(cells).float().flatten(2).unflatten(1, (-1, 3))
        votes = (pixel_centres((GRID, GRID), images.device).flatten(0, 1) + located[:, :, 1:].mT) / GRID
        middle = slice(GRID // 4, -GRID // 4)
        presence, stylized = self.judge(cells[:, :, middle, middle].mean((2, 3))).float().unbind(1)
        return Parsed(coarse + self.fine(pixels), located[:, :, 0], votes, presence, stylized)
