"""The slits between two lids or two lips: measuring them on the mesh, and closing them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..curves import piecewise_linear
from ..face import numbering
from ..pixels import smoothstep
from .mesh import edges
from .template import Anchors, Template

_OUTLINES = {
    "mouth": (numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER),
    **{f"eye_{side}": (numbering.UPPER_LID[side], numbering.LOWER_LID[side]) for side in numbering.UPPER_LID},
}
_COLUMNS = 25
_MARGIN = 0.005  # metres along the surface from the outline, within which its edge lies
_REACH = 0.014  # and within which the skin follows that edge


@dataclass(frozen=True, eq=False)
class Opening:
    corners: Anchors  # [2] the one at -X first
    rims: tuple[Tensor, Tensor]  # [E,2] the mesh's edges along the upper and the lower side
    vertex: Tensor  # [N] the vertices round it
    side: Tensor  # [N] 1 on the upper edge and -1 on the lower, fading to 0 at the corners and far away

    def columns(self, vertices: Tensor) -> Tensor:
        """The x [K] of evenly spaced cuts from corner to corner."""
        first, last = self.corners.on(vertices)[:, 0]
        return first.lerp(last, (torch.arange(_COLUMNS, device=first.device) + 0.5) / _COLUMNS)

    def gaps(self, vertices: Tensor) -> Tensor:
        """The slit's height [K] in each column, seen from the front. Overlap is negative."""
        columns, reached = self.columns(vertices)[:, None], []
        for rim, sign in zip(self.rims, (1, -1), strict=True):
            (x0, y0, _), (x1, y1, _) = vertices[rim].permute(1, 2, 0).contiguous()
            share = (columns - x0) / (x1 - x0)
            reached.append((y0.lerp(y1, share) * sign).where((share >= 0) & (share <= 1), torch.inf).amin(1))
        return (reached[0] + reached[1]).nan_to_num(posinf=0)

    def spread(self, per_column: Tensor, vertices: Tensor) -> Tensor:
        """A value for each column [K] at the opening's vertices: [N]."""
        return piecewise_linear(self.columns(vertices), per_column, vertices[self.vertex, 0])


@lru_cache(maxsize=6)
def opening(template: Template, name: str) -> Opening:
    """The template's "mouth", "eye_left" or "eye_right"."""
    upper, lower = (template.landmarks[outline] for outline in _OUTLINES[name])
    pairs = edges(template.triangles[template.faces_of("skin", "sockets", "mouth")])[0]
    from_upper, from_lower = (_distances(template.vertices, pairs, side[1:-1]) for side in (upper, lower))
    near = torch.minimum(from_upper, from_lower)
    vertex = (near < _REACH).nonzero()[:, 0]
    # Paths between the two sides go round the corners, so even lips that touch are told apart.
    lean = (from_lower - from_upper).clamp(-1, 1)
    rims = [pairs[((near < _MARGIN) & (lean * sign > 0))[pairs].all(1)] for sign in (1, -1)]
    side = (lean / 0.003).clamp(-1, 1) * smoothstep(_REACH, _MARGIN / 2, near)
    corners = upper[[0, -1]]
    return Opening(
        corners[corners.on(template.vertices)[:, 0].argsort()], (rims[0], rims[1]), vertex, side[vertex]
    )


def _distances(vertices: Tensor, pairs: Tensor, points: Anchors) -> Tensor:
    """The length [V] of the shortest path along the edges `pairs` [E,2] to any of the `points`."""
    start = points.corners.gather(1, points.weights.argmax(1, keepdim=True))[:, 0]
    lengths = (vertices[pairs[:, 0]] - vertices[pairs[:, 1]]).norm(dim=1)
    graph = sparse.csr_matrix((lengths.cpu().numpy(), pairs.T.cpu().numpy()), (len(vertices),) * 2)
    found = sparse.csgraph.dijkstra(graph, False, start.cpu().numpy(), min_only=True, limit=0.1)
    return vertices.new_tensor(np.minimum(found, 0.1))
