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
from .mesh import edges, vertex_normals
from .template import Anchors, Template

_OUTLINES = {
    "mouth": (numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER),
    **{f"eye_{side}": (numbering.UPPER_LID[side], numbering.LOWER_LID[side]) for side in numbering.UPPER_LID},
}
_COLUMNS = 33
_BEYOND = 0.04  # of the width: a slit runs on a little past the landmarks at its corners
_MARGIN = 0.005  # metres along the surface from the outline, within which its edge lies
_REACH = 0.016  # and within which the skin follows that edge


@dataclass(frozen=True, eq=False)
class Opening:
    corners: Anchors  # [2] the one at -X first
    outlines: tuple[Anchors, Anchors]  # the landmarks along the upper and the lower side
    rims: tuple[Tensor, Tensor]  # [E,2] the mesh's edges along the upper and the lower side
    vertex: Tensor  # [N] the vertices round it
    side: Tensor  # [N] 1 on the upper edge and -1 on the lower, fading to 0 at the corners and far away
    neighbours: Tensor  # [N,K] of each vertex among these, filled up with itself
    hidden: Tensor  # [N] 1 where the surface has turned away from the front

    def columns(self, vertices: Tensor) -> Tensor:
        """The x [K] of evenly spaced cuts from corner to corner."""
        first, last = self.corners.on(vertices)[:, 0]
        return first.lerp(last, torch.linspace(-_BEYOND, 1 + _BEYOND, _COLUMNS, device=first.device))

    def gaps(self, vertices: Tensor) -> Tensor:
        """The slit's height [K] in each column, seen from the front. Overlap is negative."""
        columns, reached = self.columns(vertices)[:, None], []
        for rim, sign in zip(self.rims, (1, -1), strict=True):
            (x0, y0, _), (x1, y1, _) = vertices[rim].permute(1, 2, 0).contiguous()
            share = (columns - x0) / (x1 - x0)
            reached.append((y0.lerp(y1, share) * sign).where((share >= 0) & (share <= 1), torch.inf).amin(1))
        return (reached[0] + reached[1]).nan_to_num(posinf=-0.002)

    def across(self, vertices: Tensor, rest: Tensor) -> Tensor:
        """For each of its vertices, the step [N,3] from the upper side to the lower, paired as in `rest`."""
        ends = []
        for outline in self.outlines:
            stops, order = outline.on(rest)[:, 0].sort()
            ends.append(
                [
                    piecewise_linear(stops, axis, rest[self.vertex, 0])
                    for axis in outline.on(vertices)[order].T
                ]
            )
        return torch.stack(ends[1], 1) - torch.stack(ends[0], 1)

    def smoothed(self, values: Tensor, steps: int) -> Tensor:
        """`values` [N,...] averaged with their neighbours' on the mesh, `steps` times."""
        return _smoothed(values, self.neighbours, steps)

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
    side = (lean / 0.0015).clamp(-1, 1) * smoothstep(_REACH, _MARGIN * 0.8, near)
    corners = upper[[0, -1]]
    corners = corners[corners.on(template.vertices)[:, 0].argsort()]
    hidden = smoothstep(0.25, -0.25, vertex_normals(template.vertices, template.triangles)[vertex, 2])
    neighbours = _neighbours(pairs, vertex, len(near))
    side = _smoothed(side[vertex], neighbours, 10)  # distances to a few landmarks are scalloped
    side *= smoothstep(_REACH, _REACH * 0.8, near[vertex])
    return Opening(corners, (upper, lower), (rims[0], rims[1]), vertex, side, neighbours, hidden)


def _neighbours(pairs: Tensor, vertex: Tensor, count: int) -> Tensor:
    place = torch.full((count,), -1, device=vertex.device)
    place[vertex] = own = torch.arange(len(vertex), device=vertex.device)
    pairs = place[torch.cat([pairs, pairs.flip(1)])]
    pairs = pairs[(pairs >= 0).all(1)]
    first, second = pairs[pairs[:, 0].argsort(stable=True)].T.contiguous()
    slot = torch.arange(len(first), device=first.device) - torch.searchsorted(first, first)
    table = own[:, None].repeat(1, int(slot.max()) + 1 if len(slot) else 1)
    table[first, slot] = second
    return table


def _smoothed(values: Tensor, neighbours: Tensor, steps: int) -> Tensor:
    flat = values.reshape(len(values), -1)
    for _ in range(steps):
        flat = torch.nn.functional.embedding_bag(neighbours, flat, mode="mean")
    return flat.view_as(values)


def _distances(vertices: Tensor, pairs: Tensor, points: Anchors) -> Tensor:
    """The length [V] of the shortest path along the edges `pairs` [E,2] to any of the `points`."""
    start = points.corners.gather(1, points.weights.argmax(1, keepdim=True))[:, 0]
    lengths = (vertices[pairs[:, 0]] - vertices[pairs[:, 1]]).norm(dim=1)
    graph = sparse.csr_matrix((lengths.cpu().numpy(), pairs.T.cpu().numpy()), (len(vertices),) * 2)
    found = sparse.csgraph.dijkstra(graph, False, start.cpu().numpy(), min_only=True, limit=0.1)
    return vertices.new_tensor(np.minimum(found, 0.1))
