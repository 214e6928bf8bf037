"""Topology of meshes that hold only quads [P,4]."""

import numpy as np
from scipy import sparse


def quad_edges(quads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each edge once [E,2], and the edge from each corner to the next [P,4]."""
    pairs = np.sort(np.stack([quads, np.roll(quads, -1, 1)], -1), -1).reshape(-1, 2)
    edges, of_quad = np.unique(pairs, axis=0, return_inverse=True)
    return edges, of_quad.reshape(-1, 4)


def incidence(cells: np.ndarray, count: int) -> sparse.csr_matrix:
    """1 where a row of `cells` holds an index: [len(cells), count]."""
    rows = np.repeat(np.arange(len(cells)), cells.shape[1])
    return sparse.csr_matrix((np.ones(cells.size), (rows, cells.ravel())), (len(cells), count))


def pieces(cells: np.ndarray) -> np.ndarray:
    """Labels the rows of `cells` alike where they are joined by shared indices."""
    touches = incidence(cells, cells.max() + 1)
    return sparse.csgraph.connected_components(touches @ touches.T)[1]


def border_loops(quads: np.ndarray) -> list[np.ndarray]:
    """The vertices round each hole, in order."""
    of_quad = quad_edges(quads)[1]
    open_edge = np.bincount(of_quad.ravel())[of_quad] == 1
    following = dict(zip(quads[open_edge], np.roll(quads, -1, 1)[open_edge], strict=True))
    loops = []
    while following:
        loop = [min(following)]
        while (vertex := following.pop(loop[-1])) != loop[0]:
            loop.append(vertex)
        loops.append(np.array(loop))
    return loops


def edge_loop(quads: np.ndarray, start: int, second: int) -> list[int]:
    """Follows an edge straight on through vertices of four quads, until it closes or meets a pole."""
    loop = [start, second]
    while True:
        around = quads[(quads == loop[-1]).any(1)]
        if len(around) != 4:
            return loop
        behind = (around == loop[-2]).any(1)
        (ahead,) = set.intersection(*map(set, around[~behind])) - {loop[-1]}
        if ahead == start:
            return loop
        loop.append(int(ahead))


def catmull_clark(quads: np.ndarray, count: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The matrix [V',V] that subdivides once, and the new quads [4P,4].

    The old vertices keep their indices. Quad 4p+k starts at corner k of old quad p.
    """
    edges, of_quad = quad_edges(quads)
    quad_vertex, edge_vertex = incidence(quads, count), incidence(edges, count)
    edge_quad = incidence(of_quad, len(edges)).T
    on_border = (np.bincount(of_quad.ravel()) == 1).astype(float)
    border, inner = sparse.diags(on_border), sparse.diags(1 - on_border)

    centres, middles = quad_vertex / 4, edge_vertex / 2
    edge_points = border @ middles + inner @ (middles / 2 + edge_quad @ centres / 4)
    valence = np.bincount(edges.ravel(), minlength=count)
    smooth = sparse.diags(1 / valence**2) @ (quad_vertex.T @ centres + 2 * edge_vertex.T @ middles)
    smooth += sparse.diags((valence - 3) / valence)
    crease = sparse.eye(count) / 2 + edge_vertex.T @ border @ middles / 4
    at_border = (edge_vertex.T @ on_border > 0).astype(float)
    vertex_points = sparse.diags(at_border) @ crease + sparse.diags(1 - at_border) @ smooth

    centre = np.broadcast_to(count + len(edges) + np.arange(len(quads))[:, None], quads.shape)
    children = np.stack([quads, count + of_quad, centre, count + np.roll(of_quad, 1, 1)], -1)
    return sparse.vstack([vertex_points, edge_points, centres]).tocsr(), children.reshape(-1, 4)


def triangulated(quads: np.ndarray) -> np.ndarray:
    """[2P,3], split as `Template.split` does."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
