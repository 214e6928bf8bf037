"""The discriminator's augmentation (Karras et al. 2020, "ADA"): flips, geometry and colour.

Each change is made with probability `chance`. While that stays below about 0.8 the generator does
not learn the changes themselves.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


class _Dice:
    def __init__(self, count: int, chance: Tensor, random: torch.Generator) -> None:
        self.count, self.chance, self.random = count, chance, random

    def uniform(self) -> Tensor:
        return torch.rand(self.count, generator=self.random, device=self.random.device)

    def normal(self, deviation: float, *shape: int) -> Tensor:
        return torch.randn(*shape, self.count, generator=self.random, device=self.random.device) * deviation

    def maybe(self, values: Tensor) -> Tensor:
        """`values` [...,B], or 0 for the images that are left alone."""
        return values * (self.uniform() < self.chance)

    def sign(self) -> Tensor:
        return 1 - 2 * self.maybe((self.uniform() < 0.5).float())


def augment(images: Tensor, chance: Tensor, random: torch.Generator) -> Tensor:
    """Changes `images` [B,3,S,S] in -1..1, differentiably."""
    dice = _Dice(len(images), chance, random)
    return _recolour(_move(images, dice), dice)


def _move(images: Tensor, dice: _Dice) -> Tensor:
    size = images.shape[-1]
    angle = dice.maybe((dice.uniform() * 4).floor()) * math.pi / 2 + dice.maybe(dice.uniform() * 2 * math.pi)
    zoom, stretch = dice.maybe(dice.normal(0.2)).exp2(), dice.maybe(dice.normal(0.2)).exp2()
    x, y = dice.maybe((dice.normal(0.125, 2) * size).round()) * 2 / size  # whole pixels, which do not blur
    across, down = zoom * stretch * dice.sign(), zoom / stretch
    rows = [angle.cos() * across, -angle.sin() * down, x, angle.sin() * across, angle.cos() * down, y]
    grid = functional.affine_grid(
        torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), align_corners=False
    )
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _recolour(images: Tensor, dice: _Dice) -> Tensor:
    draws = [
        dice.maybe(dice.normal(0.2)),
        dice.maybe(dice.normal(0.5)).exp2(),
        dice.sign(),
        dice.maybe(dice.uniform() * 2 * math.pi),
        dice.maybe(dice.normal(1)).exp2(),
    ]
    brightness, contrast, polarity, hue, saturation = (draw[:, None, None, None] for draw in draws)
    images = (images + brightness) * contrast
    grey = images.mean(1, keepdim=True)
    quarter_turn = (images.roll(1, 1) - images.roll(-1, 1)) / math.sqrt(3)  # about the grey axis
    return grey * polarity + ((images - grey) * hue.cos() + quarter_turn * hue.sin()) * saturation
