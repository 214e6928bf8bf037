"""From the parser's coarse classes to masks that follow the edges in the picture."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import AvatarTexError
from ..pixels import pixel_centres, resize, sample, smoothstep
from . import numbering
from .crop import Square, cut, shrink
from .edges import snap_to_edges
from .interpreter import run_graph
from .models import FaceModels
from .parser import OUTSIDE
from .reading import Reading

_LARGEST, _SMALLEST = 640, 384  # pixels of the masks across the head's square
_COARSE = 192
_BACKGROUND, _SKIN, _HAIR, _REST = range(4)


@dataclass(frozen=True)
class Window:
    """The part of the picture that the masks cover."""

    box: tuple[int, int, int, int]  # left, top, right, bottom
    side: float  # of the head's square, which the picture's edges may cut

    @classmethod
    def around(cls, head: Square, image: Tensor) -> "Window":
        height, width = image.shape[:2]
        left, top, right, bottom = (
            round(c + sign * head.side / 2) for sign in (-1, 1) for c in (head.x, head.y)
        )
        box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
        if min(box[2] - box[0], box[3] - box[1]) < head.side / 8:
            raise AvatarTexError("The face lies mostly outside the picture. Check the landmarks or pins.")
        return cls(box, head.side)

    def size(self, across: float) -> tuple[int, int]:
        """(height, width) at `across` pixels for the head's square."""
        left, top, right, bottom = self.box
        return math.ceil((bottom - top) * across / self.side), math.ceil((right - left) * across / self.side)

    def positions(self, size: tuple[int, int], device: torch.device) -> Tensor:
        """Where each pixel of a mask of `size` lies in the picture: [h,w,2]."""
        corner, far = torch.tensor(self.box, device=device).view(2, 2)
        return pixel_centres(size, device) / corner.new_tensor(size[::-1]) * (far - corner) + corner


def head_masks(
    image: Tensor,
    window: Window,
    readings: list[Reading],
    points: Tensor,
    models: FaceModels,
    own: Tensor | None = None,
) -> dict[str, Tensor]:
    """The masks that `Face` describes, for the face at `points` [478,2] of `image` [H,W,3].

    `readings` start with the whole head; closer ones may follow. `own` [h,w] is the user's mask.
    """
    xy = window.positions(window.size(_COARSE), models.device)
    logits = _blend(readings, xy)
    logits[..., _BACKGROUND] -= _person_vote(image, readings[0].square, xy, models)
    if readings[0].presence < 0:  # a mask or a creature, which only the user's points vouch for
        logits = logits.log_softmax(-1).clamp(min=-4)
        logits[..., _SKIN] += 8 * _within(points[numbering.OVAL], xy)
    shares = _only_this_head(logits, xy, points).softmax(-1)
    across = min(max(window.side, _SMALLEST), _LARGEST)
    left, top, right, bottom = window.box
    colours = shrink(image[top:bottom, left:right], window.size(across)).to(models.device)
    shares = snap_to_edges(resize(shares, window.size(across)), colours, across / 40)
    if own is not None:
        shares = _obey(shares, own, image, window, points)
    shares = smoothstep(0.03, 0.97, shares)
    shares = shares / shares.sum(-1, keepdim=True)
    return {"person": 1 - shares[..., _BACKGROUND], "skin": shares[..., _SKIN], "hair": shares[..., _HAIR]}


def _blend(readings: list[Reading], xy: Tensor) -> Tensor:
    """The logits [h,w,4] at `xy` [h,w,2]. A closer reading counts for most, away from its border."""
    logits = sample(readings[0].classes, readings[0].square.from_image(xy))
    for closer in readings[1:]:
        uv = closer.square.from_image(xy)
        share = 0.6 * smoothstep(0.48, 0.36, (uv - 0.5).abs().amax(-1, keepdim=True))
        logits = logits.lerp(sample(closer.classes, uv), share)
    return logits


def _person_vote(image: Tensor, square: Square, xy: Tensor, models: FaceModels) -> Tensor:
    """MediaPipe's opinion [h,w], as a logit small enough only to settle doubts: it imagines bodies."""
    (person,) = run_graph(models.segmenter, cut(image, square, 256, models.device, OUTSIDE)[None]).values()
    return (sample(person[0], square.from_image(xy))[..., 0] * 2 - 1) * 1.2


def _within(outline: Tensor, xy: Tensor) -> Tensor:
    """Which of `xy` [h,w,2] the closed `outline` [N,2] winds round: [h,w] bool."""
    angles = torch.atan2(*(outline - xy[..., None, :]).unbind(-1))
    return ((angles - angles.roll(1, -1) + math.pi) % math.tau - math.pi).sum(-1).abs() > math.pi


def _only_this_head(logits: Tensor, xy: Tensor, points: Tensor) -> Tensor:
    """Keeps background out of the middle of the face, and gives up skin and hair apart from the head."""
    features = points[[*numbering.LIPS, *numbering.NOSE_BRIDGE, 133, 362]]
    spacing = float((points[numbering.FOREHEAD] - points[numbering.CHIN]).norm())
    distance = torch.cdist(xy.flatten(0, 1), features).amin(1).view(xy.shape[:2]) / spacing
    classes, near = logits.argmax(-1).cpu().numpy(), (distance < 0.45).cpu().numpy()
    pieces, _ = ndimage.label((classes == _SKIN) | (classes == _HAIR))
    apart = ndimage.binary_dilation((pieces > 0) & ~np.isin(pieces, pieces[near]), iterations=2)
    holes = ndimage.binary_fill_holes(classes != _BACKGROUND) & (classes == _BACKGROUND) & near
    penalty = np.stack([holes, apart, apart, np.zeros_like(holes)], -1)
    return logits - 8 * torch.from_numpy(penalty).to(logits)


def _obey(shares: Tensor, own: Tensor, image: Tensor, window: Window, points: Tensor) -> Tensor:
    """Applies the user's mask, of which the side that holds the face is kept.

    If it cuts the person out, it replaces our outline. If it keeps the background too, it only marks
    something to leave unused, such as a hand.
    """
    extent = points.new_tensor([image.shape[1], image.shape[0]])
    # The mask may have any size, so only the part under the window is read, and no finer than needed.
    corner, far = (
        points.new_tensor(window.box).view(2, 2) / extent * points.new_tensor(own.shape[::-1])
    ).long()
    low, high = corner.tolist(), (far + 1).minimum(far.new_tensor(own.shape[::-1])).tolist()
    part = own[low[1] : high[1], low[0] : high[0], None].float()
    part = shrink(part, (min(len(part), _LARGEST), min(part.shape[1], _LARGEST))).to(shares.device)
    part = part.nan_to_num(0).clamp(0, 1)
    if part.amax() - part.amin() < 0.05:  # empty or full: it says nothing
        return shares

    def at(xy: Tensor) -> Tensor:
        inside = xy / extent * xy.new_tensor(own.shape[::-1]) - xy.new_tensor(low)
        return sample(part, inside / (xy.new_tensor(high) - xy.new_tensor(low)))

    mask = at(window.positions((shares.shape[0], shares.shape[1]), shares.device))
    if at(points).mean() < 0.5:
        mask = 1 - mask
    background = shares[..., :1]
    if (mask * background).sum() < 0.7 * background.sum():
        parts = shares[..., 1:] + shares.new_tensor([0, 0, 1e-3])
        return torch.cat([1 - mask, mask * parts / parts.sum(-1, keepdim=True)], -1)
    used = shares * shares.new_tensor([0, 1, 1, 0]) * (1 - mask)
    return shares - used + used.sum(-1, keepdim=True) * shares.new_tensor([0, 0, 0, 1])
