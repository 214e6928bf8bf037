"""Corrects MediaPipe's landmarks where the parser sees a drawn face differently.

MediaPipe is the more exact on human proportions, but forces them on every face.
"""

import torch
from torch import Tensor

from ..pixels import smoothstep
from . import numbering
from .landmarks import MARGIN, face_square
from .lids import snap_lids
from .parser import KEY_POINTS
from .reading import Reading
from .warp import follow

_PARTS = [
    numbering.OVAL,
    numbering.LIPS + numbering.MOUTH,
    numbering.NOSE_BRIDGE + numbering.NOSE_BASE,
    [n for side in ("right", "left") for n in numbering.EYE[side] + numbering.IRIS[side]],
    numbering.BROW["right"] + numbering.BROW["left"],
]


def correct(image: Tensor, points: Tensor, reading: Reading, stylized: float, mean_face: Tensor) -> Tensor:
    """`points` [478,2] with each part moved to the parser's, as far as the face is stylized."""
    size = face_square(points).side / MARGIN
    parsed, targets = points.clone(), points.clone()
    scatter = torch.zeros_like(points[:, 0])
    parsed[KEY_POINTS], scatter[KEY_POINTS] = reading.points, reading.scatter
    for part in _PARTS:
        gap = (parsed[part] - points[part]).norm(dim=1).mean() / size
        # The more stylized the face, the smaller the gap that counts as MediaPipe's mistake.
        share = smoothstep(0.004, 0.008, gap * stylized) * smoothstep(0.15, 0.3, gap.new_tensor(stylized))
        share = share * smoothstep(0.06, 0.04, scatter[part].mean() / size)
        targets[part] = points[part].lerp(parsed[part], share)
    for ring in numbering.EYE.values():
        snapped = snap_lids(image, snap_lids(image, targets[ring]))
        targets[ring] = targets[ring].lerp(snapped, smoothstep(0.08, 0.18, points.new_tensor(stylized)))
    return follow(points, KEY_POINTS, targets[KEY_POINTS], mean_face)
