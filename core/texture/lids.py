"""The edges of the lids, which no picture shows. As bare skin they would part the lashes from the eye."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..face import numbering
from ..geometry.template import Template
from ..pixels import blur, resize, resize_known, sample, smoothstep, spread
from .atlas import atlas

_SIZE = 256


@dataclass(frozen=True, eq=False)
class LidEdges:
    colour: Tensor  # [s,s,3] what was seen, with its holes closed
    amount: Tensor  # [s,s,1]

    def over(self, colours: Tensor, texels: Tensor, size: int) -> Tensor:
        """Paints them into the `colours` [N,3] of `texels` [N] of a texture of `size` px."""
        uv = (torch.stack([texels % size, texels // size], 1) + 0.5) / size
        amount = sample(self.amount, uv)
        near = amount[:, 0].nonzero()[:, 0]
        return colours.index_copy(0, near, colours[near].lerp(sample(self.colour, uv[near]), amount[near]))


def lid_edges(template: Template, texture: Tensor, confidence: Tensor) -> LidEdges:
    """From `texture` [S,S,3], as far as `confidence` [S,S] vouches for it."""
    colour, known = resize_known(texture, confidence, 2 * _SIZE, least=1e-4)
    lids_seen = smoothstep(0.05, 0.2, blur(resize(known, (_SIZE, _SIZE)), 4))
    return LidEdges(spread(colour, (known[..., 0] * 3).clamp(max=1)), _edges(template) * lids_seen)


@lru_cache(maxsize=2)
def _edges(template: Template) -> Tensor:
    rims = template.landmarks[numbering.EYE["left"] + numbering.EYE["right"]].on(template.vertices)
    near = smoothstep(0.007, 0.004, torch.cdist(template.vertices, rims).amin(1))
    small = atlas(template, _SIZE)
    return small.pad(small.bake(near[:, None]))
