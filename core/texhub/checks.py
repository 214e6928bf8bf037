"""Whether a texture has its eyes, nose and mouth where the layout wants them.

An unwrapped face is still a face to the landmark network, which is shown the place where one should be.
"""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..face import numbering
from ..face.landmarks import face_square, read_landmarks
from ..face.models import FaceModels
from ..geometry.template import Template
from ..pixels import resize, sample, smoothstep
from .guide import landmark_uvs

MIN_SCORE = 0.5

_SIZE = 256
_BLANK_BELOW = 0.008  # contrast within the face
_PRESENCE = (6.0, 16.0)  # the network's logit: noise gets under 0, and faces over 20
_HALF_SCORE_AT = 0.045  # of the span between the outer eye corners: 15 px at 1024 in the built-in layout
# Each feature's landmarks; how far out to the subject's left and down the network reads it on aligned
# textures, where lids are shut and lips unrolled; and the weight of a sideways error, which it reads
# less surely on a shut eye.
_FEATURES = {
    "right eye": (numbering.EYE["right"], (-0.012, -0.012), 0.6),
    "left eye": (numbering.EYE["left"], (0.012, -0.012), 0.6),
    "nose": (numbering.NOSE_BASE, (0.0, 0.0), 1.0),
    "mouth": (numbering.LIPS, (0.0, 0.024), 1.0),
}


@dataclass(frozen=True)
class Verdict:
    score: float  # 0..1, of the worst feature
    rejected: str  # the reason; empty if it passed


def judge(texture: Tensor, template: Template, models: FaceModels, min_score: float = MIN_SCORE) -> Verdict:
    """Scores `texture` [S,S,3] in the layout of `template`."""
    if not texture.sum().isfinite():
        return Verdict(0.0, "blank: it holds NaN values")
    small, wanted = resize(texture, (_SIZE, _SIZE)).cpu(), _wanted(template)
    on_skin = wanted.isfinite().all(1)
    if sample(small, wanted[on_skin] / _SIZE).std(0).max() < _BLANK_BELOW:
        return Verdict(0.0, "blank: the face has no features")
    square = face_square(torch.where(on_skin[:, None], wanted, wanted.nanmean(0)))
    (found,) = read_landmarks(small, [square], models)
    across = wanted[numbering.UPPER_LID["left"][0]] - wanted[numbering.UPPER_LID["right"][0]]
    to_spans = torch.stack([across, across.flip(0) * torch.tensor([-1, 1])], 1) / across.square().sum()
    offsets = (found.points[: numbering.ON_SKIN, :2].cpu() - wanted) @ to_spans
    error, name = max(
        (
            float(((offsets[numbers].nanmean(0) - torch.tensor(usual)) * torch.tensor([sideways, 1])).norm()),
            name,
        )
        for name, (numbers, usual, sideways) in _FEATURES.items()
    )
    present = float(smoothstep(*_PRESENCE, torch.tensor(found.presence)))
    score = round(present * 0.5 ** ((error / _HALF_SCORE_AT) ** 2), 3)
    pixels = error * float(across.norm()) * len(texture) / _SIZE
    problem = f"the {name} is about {pixels:.0f} px off" if present > 0.5 else "no face where it should be"
    return Verdict(score, f"misaligned: {problem}" if score < min_score else "")


@lru_cache(maxsize=2)
def _wanted(template: Template) -> Tensor:
    """The landmarks' places in the small texture: [468,2], NaN for any that is not on the skin."""
    return landmark_uvs(template)[: numbering.ON_SKIN].cpu() * _SIZE
