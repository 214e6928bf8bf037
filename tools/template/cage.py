"""Cuts the head out of MakeHuman's body and subdivides it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...core.geometry.template import PARTS
from .makehuman import BaseMesh
from .quads import catmull_clark, edge_loop, pieces


@dataclass(frozen=True)
class Surface:
    """Skin, sockets, mouth and tongue. The first vertices are the cage's, in the order of `cage`."""

    cage: np.ndarray  # [C] MakeHuman's indices, ascending
    from_base: sparse.csr_matrix  # [V, MakeHuman's vertices]
    quads: np.ndarray  # [P,4]
    parts: np.ndarray  # [P] index into PARTS
    base_uvs: np.ndarray  # [P,4,2] MakeHuman's own

    def index_of(self, base_vertex: np.ndarray | list[int]) -> np.ndarray:
        return np.searchsorted(self.cage, base_vertex)

    def vertices_of(self, part: str) -> np.ndarray:
        return np.unique(self.quads[self.parts == PARTS.index(part)])


def cut_head(base: BaseMesh, neck_edge: list[int]) -> Surface:
    """Keeps what lies above the edge loop through `neck_edge`."""
    body = np.flatnonzero(base.groups == "body")
    on_loop = np.isin(base.quads[body], edge_loop(base.quads[body], *neck_edge))
    # Quads that touch only at the loop come apart when its vertices are renamed for each quad.
    private = len(base.vertices) + np.arange(on_loop.size).reshape(-1, 4)
    side = pieces(np.where(on_loop, private, base.quads[body]))
    head = body[side == side[base.vertices[base.quads[body], 1].max(1).argmax()]]
    tongue = np.flatnonzero(base.groups == "helper-tongue")
    faces = np.concatenate([head, tongue])
    parts = np.concatenate([_head_parts(base, head), np.full(len(tongue), PARTS.index("tongue"))])

    cage, quads = np.unique(base.quads[faces], return_inverse=True)
    subdivide, fine = catmull_clark(quads.reshape(-1, 4), len(cage))
    used_uvs, uv_quads = np.unique(base.uv_quads[faces], return_inverse=True)
    subdivide_uvs, fine_uvs = catmull_clark(uv_quads.reshape(-1, 4), len(used_uvs))
    from_base = subdivide @ sparse.eye(len(base.vertices), format="csr")[cage]
    return Surface(cage, from_base, fine, parts.repeat(4), (subdivide_uvs @ base.uvs[used_uvs])[fine_uvs])


def _head_parts(base: BaseMesh, head: np.ndarray) -> np.ndarray:
    """MakeHuman gives each pocket a UV island of its own."""
    island = pieces(base.uv_quads[head])
    parts = np.zeros(len(head), int)
    for label in np.unique(island):
        points = base.vertices[base.quads[head[island == label]]].reshape(-1, 3)
        if np.ptp(points[:, 0]) < 0.09:
            parts[island == label] = PARTS.index("mouth" if abs(points[:, 0].mean()) < 0.01 else "sockets")
    return parts
