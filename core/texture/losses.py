"""What an optimised texture is measured against: another texture, or the portraits."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..geometry.expression import posed
from ..head import Head, View
from ..networks.perceptual import Vgg
from ..pixels import resize, sample
from ..render.raster import rasterize

RENDER_SIZE = 512  # the largest at which portraits are compared
_VGG_STAGES = 4
_VGG_WEIGHT = 0.1  # the paper gives no weights; with this, both terms are of one size


class TextureLoss:
    """The L1 distance to `texture` [S,S,3] under `weight` [S,S], at the size of what it is given."""

    def __init__(self, texture: Tensor, weight: Tensor) -> None:
        self._full = torch.cat([texture, weight[..., None]], -1)
        self._scaled: dict[int, Tensor] = {}

    def __call__(self, texture: Tensor) -> Tensor:
        size = len(texture)
        if size not in self._scaled:
            self._scaled[size] = resize(self._full, (size, size))
        return _weighted((texture - self._scaled[size][..., :3]).abs().mean(-1), self._scaled[size][..., 3])


@dataclass(frozen=True, eq=False)
class Target:
    """One portrait, cropped to the head. Only the texture changes, so one raster serves every step."""

    uv: Tensor  # [R,R,2] the texel under each pixel
    image: Tensor  # [R,R,3]
    weight: Tensor  # [R,R]
    corner: Tensor  # [2] of the crop, in the portrait's pixels
    side: float

    def render(self, texture: Tensor) -> Tensor:
        """`texture` [S,S,3] on the head, over the portrait: [R,R,3]."""
        size = min(len(texture), 2 * len(self.uv))  # a face takes up about half of its texture's width
        return self.image.lerp(sample(resize(texture, (size, size)), self.uv), self.weight[..., None])


def portrait_target(head: Head, view: View, texture: Tensor, confidence: Tensor, size: int) -> Target:
    """The portrait of `view`, drawn from its own projected `texture` [S,S,3] and `confidence` [S,S].

    That gives back the portrait's pixels, with whatever was done to them since, such as delighting.
    """
    skin = head.template.faces_of("skin")
    corners = view.camera.project(posed(head, view))[head.template.triangles[skin]]
    uvs = head.template.triangle_uvs[skin]
    seen = sample(confidence[..., None], uvs.mean(1))[:, 0] > 0
    low, high = corners[seen | ~seen.any(), :, :2].flatten(0, 1).aminmax(dim=0)
    side = float((high - low).max())
    corner = (low + high - side) / 2
    cropped = torch.cat([(corners[..., :2] - corner) * (size / side), corners[..., 2:]], -1)
    fragments = rasterize(cropped, (size, size), view.camera.perspective)
    uv, scaled = fragments.interpolate(uvs), (min(len(texture), 2 * size),) * 2
    # Weighting first keeps whatever lies in the unseen texels out of the filter.
    weighted = torch.cat([texture * confidence[..., None], confidence[..., None]], -1)
    colour, weight = sample(resize(weighted, scaled), uv).split(3, -1)
    image = torch.where(fragments.covered[..., None] & (weight > 1e-3), colour / weight, 0.5)
    return Target(uv, image, weight[..., 0] * fragments.covered, corner, side)


class PortraitLoss:
    """L1 plus VGG distance between renders and portraits, averaged over all that the views show.

    `textures` [N,S,S,3] and `confidence` [N,S,S] are what each view showed.
    """

    def __init__(
        self, head: Head, textures: Tensor, confidence: Tensor, vgg: Vgg, dtype: torch.dtype = torch.float32
    ) -> None:
        if not head.views or not len(head.views) == len(textures) == len(confidence):
            raise AvatarTexError(
                f"The head has {len(head.views)} views, but {len(textures)} projected textures and "
                f"{len(confidence)} masks came with it. Connect UV Project or Delight for the same head."
            )
        self._head, self._vgg, self._dtype = head, vgg, dtype
        self._views = [view for view in zip(head.views, textures, confidence, strict=True) if view[2].any()]
        if not self._views:
            raise AvatarTexError("The confidence mask is empty. Connect the mask that UV Project gives.")
        self._targets: dict[int, list[tuple[Target, list[Tensor]]]] = {}

    def __call__(self, texture: Tensor) -> Tensor:
        size = min(len(texture), RENDER_SIZE)
        if size not in self._targets:
            targets = [portrait_target(self._head, *view, size) for view in self._views]
            self._targets[size] = [(target, self._features(target.image)) for target in targets]
        losses = torch.stack([self._distance(texture, *pair) for pair in self._targets[size]])
        return _weighted(losses, torch.stack([target.weight.mean() for target, _ in self._targets[size]]))

    def _distance(self, texture: Tensor, target: Target, wanted: list[Tensor]) -> Tensor:
        render = target.render(texture)
        loss = (render - target.image).abs().mean() / target.weight.mean().clamp(min=1e-6)
        for got, features in zip(self._features(render), wanted, strict=True):
            weight = resize(target.weight[..., None], (len(got), len(got)))[..., 0]
            loss = loss + _weighted((got - features).square().sum(-1), weight) * (_VGG_WEIGHT / _VGG_STAGES)
        return loss

    def _features(self, image: Tensor) -> list[Tensor]:
        return [features[0] for features in self._vgg(image[None], _VGG_STAGES, self._dtype)]


def _weighted(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1e-6)
