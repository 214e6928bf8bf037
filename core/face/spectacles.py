"""Spectacle frames, which are too thin for the parser to outline exactly."""

import torch
from torch import Tensor

from ..pixels import blur, dilate, pixel_centres, smoothstep
from . import numbering
from .crop import Square
from .landmarks import face_square
from .parser import CLASSES
from .reading import Reading


def _round_eyes(points: Tensor, xy: Tensor) -> Tensor:
    """1 at those of `xy` [h,w,2] where spectacles could lie, fading to 0: [h,w]."""
    face = face_square(points)
    x, y = points[[33, 133, 362, 263, 6]].mean(0).tolist()
    uv = Square(x, y, face.side, face.angle).from_image(xy) - 0.5
    return smoothstep(0.15, 0.125, uv[..., 1].abs()) * smoothstep(0.36, 0.3, uv[..., 0].abs())


def wears_spectacles(reading: Reading, points: Tensor) -> bool:
    """Whether something other than skin or hair lies round the eyes of the face at `points` [478,2]."""
    size = len(reading.classes)
    xy = reading.square.to_image(pixel_centres((size, size), points.device) / size)
    region = _round_eyes(points, xy) * (torch.cdist(xy, points[None, [6]])[..., 0] < reading.square.side / 9)
    rest = reading.classes.softmax(-1)[..., CLASSES.index("rest")]
    return bool((rest * region).sum() > 0.04 * region.sum())


def frame_mask(rest: Tensor, colours: Tensor, xy: Tensor, points: Tensor, margin: int) -> Tensor:
    """The frames [h,w], with `margin` pixels to spare, from the parser's share `rest` [h,w].

    A missed stretch stains the skin, while a little skin too many is filled in unseen. So a thin
    line in `colours` [h,w,3] counts as frame on a slight suspicion.
    """
    pixel = float(xy[0, -1, 0] - xy[0, 0, 0]) / xy.shape[1]
    width = face_square(points).side / pixel / 90
    lines = smoothstep(0.03, 0.09, (colours - blur(colours, width)).norm(dim=-1))
    suspicion = smoothstep(0.04, 0.2, blur(rest[..., None], width)[..., 0])
    features = _near_features(points, xy)
    frames = smoothstep(0.35, 0.6, rest.maximum(lines * suspicion * (1 - features)) - 0.3 * features)
    return dilate(frames * _round_eyes(points, xy), margin)


def _near_features(points: Tensor, xy: Tensor) -> Tensor:
    """1 on the eyes and brows, which are lines too: [h,w]."""
    parts = [points[numbers] for part in (numbering.EYE, numbering.BROW) for numbers in part.values()]
    centres = torch.cat([*parts, *(part.lerp(part.mean(0), 0.6) for part in parts[:2])])
    distance = torch.cdist(xy.flatten(0, 1), centres).amin(1).view(xy.shape[:2])
    return smoothstep(0.026, 0.014, distance / face_square(points).side)
