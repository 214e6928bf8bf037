"""From the parser's coarse classes to masks that follow the edges in the picture."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..pixels import resize, sample, smoothstep
from . import numbering
from .crop import Square, cut
from .edges import snap_to_edges
from .interpreter import run_graph
from .models import FaceModels
from .parser import OUTSIDE
from .reading import Reading
from .spectacles import frame_mask, wears_spectacles
from .window import Window

_LARGEST, _SMALLEST = 640, 384  # pixels of the masks across the head's square
_COARSE = 192
_BACKGROUND, _SKIN, _HAIR, _REST = range(4)


def head_masks(
    image: Tensor,
    window: Window,
    readings: list[Reading],
    points: Tensor,
    models: FaceModels,
) -> dict[str, Tensor]:
    """The masks that `Face` describes, for the face at `points` [478,2] of `image` [H,W,3].

    `readings` start with the whole head; closer ones may follow.
    """
    xy = window.positions(window.size(_COARSE), models.device)
    logits = _blend(readings, xy)
    logits[..., _BACKGROUND] -= _person_vote(image, readings[0].square, xy, models)
    if readings[0].presence < 0:  # a mask or a creature, which only the user's points vouch for
        logits = logits.log_softmax(-1).clamp(min=-4)
        logits[..., _SKIN] += 8 * _within(points[numbering.OVAL], xy)
    shares = _only_this_head(logits, xy, points).softmax(-1)
    across = min(max(window.side, _SMALLEST), _LARGEST)
    colours = window.take(image, window.size(across)).to(models.device)
    coarse = resize(shares, window.size(across))
    shares = smoothstep(0.03, 0.97, snap_to_edges(coarse, colours, across / 40))
    background, skin, hair, _ = (shares / shares.sum(-1, keepdim=True)).unbind(-1)
    if wears_spectacles(readings[0], points):
        xy, margin = window.positions(window.size(across), models.device), max(round(across / window.side), 1)
        skin = skin * (1 - frame_mask(coarse[..., _REST], colours, xy, points, margin))
    return {"person": 1 - background, "skin": skin, "hair": hair}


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
