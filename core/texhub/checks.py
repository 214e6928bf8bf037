"""Whether a texture has its eyes and mouth where the layout wants them.

Each feature is drawn from the template's landmarks, and searched for nearby in a map of how far each
texel is from the skin's colour. That needs no face detector, and holds for any colour of skin or lips.
The nose is not scored, since many styles leave it out.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn import functional

from ..face import numbering
from ..geometry.template import Template
from ..pixels import blur, resize, smoothstep
from .guide import landmark_uvs

MIN_SCORE = 0.5

_SIZE = 256  # lengths below are texels at this size
_MARGIN, _REACH = 6, 9  # of skin round a feature, and of the search
_HALF_SCORE_AT = 3.0  # 12 px at 1024
_BLANK_BELOW = 0.012  # contrast within the face
_FEATURES = {
    "right eye": [numbering.EYE["right"]],
    "left eye": [numbering.EYE["left"]],
    "mouth": [numbering.LIPS, numbering.MOUTH],
}


@dataclass(frozen=True)
class Verdict:
    score: float  # 0..1, of the worst feature
    rejected: str  # the reason; empty if it passed


def judge(texture: Tensor, template: Template, min_score: float = MIN_SCORE) -> Verdict:
    """Scores `texture` [S,S,3] in the layout of `template`."""
    if not texture.sum().isfinite():
        return Verdict(0.0, "blank: it holds NaN values")
    small = resize(texture, (_SIZE, _SIZE)).cpu()
    pad = _MARGIN + _REACH
    padded = functional.pad(small.movedim(-1, 0), [pad] * 4, mode="replicate").movedim(0, -1)
    windows = {
        name: (padded[top : top + len(shape) + 2 * _REACH, left : left + shape.shape[1] + 2 * _REACH], shape)
        for name, (left, top, shape) in _drawings(template).items()
    }
    if max(float(window.flatten(0, 1).std(0).max()) for window, _ in windows.values()) < _BLANK_BELOW:
        return Verdict(0.0, "blank: the face has no features")
    score, problem = min(_find(name, *window) for name, window in windows.items())
    return Verdict(round(score, 3), f"misaligned: {problem}" if score < min_score else "")


def _find(name: str, window: Tensor, shape: Tensor) -> tuple[float, str]:
    """The score of `shape` [h,w] in `window` [h + 2 reach, w + 2 reach, 3], and its fault in words."""
    difference = (window - window.flatten(0, 1).median(0).values).norm(dim=-1)
    difference, shape = _lines(difference), _lines(shape)
    patches = difference.unfold(0, shape.shape[0], 1).unfold(1, shape.shape[1], 1).flatten(2)
    patches = patches - patches.mean(-1, keepdim=True)
    correlation = functional.normalize(patches, dim=-1) @ functional.normalize(
        (shape - shape.mean()).flatten(), dim=0
    )
    weights = (correlation * 50).flatten().softmax(0).view_as(correlation)  # the peak, between texels
    steps = torch.arange(-_REACH, _REACH + 1.0)
    across, down = float(weights.sum(0) @ steps), float(weights.sum(1) @ steps)
    offset = (across**2 + down**2) ** 0.5
    present = float(smoothstep(0.15, 0.4, correlation.max()))
    placed = 0.5 ** ((offset / _HALF_SCORE_AT) ** 2)
    problem = (
        f"the {name} is {offset / _SIZE:.1%} of the width off"
        if placed < present
        else f"no {name} in its place"
    )
    return present * placed, problem


def _lines(picture: Tensor) -> Tensor:
    """`picture` [h,w] less its broad shading, such as an eye socket's, which is off centre by nature."""
    return picture - blur(picture[..., None], 2.0)[..., 0]


@lru_cache(maxsize=2)
def _drawings(template: Template) -> dict[str, tuple[int, int, Tensor]]:
    """Each feature's left and top less the margin, in the padded texture, and its soft shape [h,w]."""
    points, fine = landmark_uvs(template).cpu().numpy() * _SIZE, 4
    drawings = {}
    for name, outlines in _FEATURES.items():
        rings = [points[ring][np.isfinite(points[ring]).all(1)] for ring in outlines]
        corner = np.floor(rings[0].min(0)).astype(int)
        width, height = np.ceil(rings[0].max(0)).astype(int) - corner + 2 * _MARGIN
        canvas = Image.new("L", (width * fine, height * fine))
        for level, ring in enumerate(rings, 1):
            ImageDraw.Draw(canvas).polygon(((ring - corner + _MARGIN) * fine).flatten().tolist(), level)
        shape = resize(torch.from_numpy(np.array(canvas, np.float32))[..., None], (height, width))
        drawings[name] = (int(corner[0]), int(corner[1]), blur(shape, 0.8)[..., 0])
    return drawings
