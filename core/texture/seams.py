"""Pairs of texels that are neighbours on the head but not in the texture."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..geometry.mesh import edges
from ..geometry.template import Template
from .atlas import atlas

_INSET = 0.75  # texels: far enough from an edge that the texel there has its centre on the island


@lru_cache(maxsize=4)
def seam_texels(template: Template, size: int) -> Tensor:
    """About one pair [L,2] for each texel along the skin's UV seams, as row * size + column."""
    layout = atlas(template, size)
    with torch.inference_mode(False):
        start, end = _seam_edges(layout.triangles, layout.uvs * size)
        counts = (end - start).norm(dim=-1).mean(1).ceil().long()
        edge = torch.repeat_interleave(counts)
        step = torch.arange(len(edge), device=edge.device) - (counts.cumsum(0) - counts)[edge]
        along = ((step + 0.5) / counts[edge])[:, None, None]
        column, row = start[edge].lerp(end[edge], along).long().clamp(0, size - 1).unbind(-1)
        pairs = row * size + column
        return pairs[layout.covered.flatten()[pairs].all(1) & (pairs[:, 0] != pairs[:, 1])]


def _seam_edges(triangles: Tensor, corners: Tensor) -> tuple[Tensor, Tensor]:
    """Where each seam edge starts and ends on either of its sides, moved into the islands: [E,2,2] twice."""
    ids, order = edges(triangles)[1].flatten().sort(stable=True)
    shared = ids[1:] == ids[:-1]
    sides = torch.stack([order[:-1][shared], order[1:][shared]], 1)
    first, second, opposite = (corners.roll(-k, 1).flatten(0, 1)[sides] for k in range(3))
    rising = (triangles < triangles.roll(-1, 1)).flatten()[sides, None]
    start, end = first.where(rising, second), second.where(rising, first)
    cut = (start.diff(dim=1).abs() + end.diff(dim=1).abs()).flatten(1).amax(1) > 1e-2
    start, end, opposite = start[cut], end[cut], opposite[cut]
    along, across = normalize(end - start, dim=-1), opposite - start
    inward = normalize(across - along * (across * along).sum(-1, keepdim=True), dim=-1) * _INSET
    return start + inward, end + inward
