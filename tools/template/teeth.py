"""Two rows of fourteen teeth, set in gums. Lengths here are millimetres."""

from typing import NamedTuple

import numpy as np

from .piece import Piece
from .quads import catmull_clark


class Crown(NamedTuple):
    width: float  # along the arch
    height: float
    depth: float  # from lip to tongue
    edge_width: float  # of the biting end, as a share of the width
    edge_depth: float
    short: float  # how far the biting end stays from the bite


# From the middle backwards: two incisors, the canine, two premolars and two molars.
_UPPER = (
    Crown(8.6, 10.2, 6.5, 1.0, 0.3, 0.0),
    Crown(6.6, 8.4, 6.0, 0.9, 0.3, 0.7),
    Crown(7.6, 9.8, 7.5, 0.45, 0.3, -0.2),
    Crown(7.0, 8.0, 9.0, 0.65, 0.8, 0.7),
    Crown(6.7, 7.2, 9.0, 0.7, 0.85, 1.1),
    Crown(10.2, 6.6, 11.0, 0.95, 0.95, 1.6),
    Crown(9.5, 6.2, 11.0, 0.95, 0.95, 2.2),
)
_LOWER = (
    Crown(5.3, 8.4, 5.5, 1.0, 0.3, 0.0),
    Crown(5.8, 8.6, 5.8, 1.0, 0.3, 0.1),
    Crown(6.8, 9.6, 7.0, 0.5, 0.3, -0.2),
    Crown(7.0, 7.8, 7.5, 0.65, 0.75, 0.3),
    Crown(7.1, 7.2, 8.0, 0.75, 0.85, 0.3),
    Crown(11.0, 6.8, 10.5, 0.95, 0.95, 0.0),
    Crown(10.5, 6.4, 10.0, 0.95, 0.95, -0.5),
)
_SHRINKAGE = 1.2  # a cage must be this much wider than the tooth that subdivision leaves
_GUM_STATIONS = 13
_Cage = tuple[np.ndarray, np.ndarray, np.ndarray]  # (along, inward, to the root) [V,3], quads, UVs [V,2]


def teeth(helper: np.ndarray, upper: bool) -> Piece:
    """A row of teeth in the place of MakeHuman's `helper` [V,3], in metres."""
    crowns = _UPPER if upper else _LOWER
    ends = np.cumsum([crown.width for crown in crowns])
    cages = [
        _tooth(crown, side * (end - crown.width / 2), (index, (side + 1) // 2))
        for index, (crown, end) in enumerate(zip(crowns, ends, strict=True))
        for side in (-1, 1)
    ]
    cages.append(_gums(crowns, ends, upper))
    starts = np.cumsum([0, *(len(points) for points, _, _ in cages)])
    quads = np.concatenate([quads + start for (_, quads, _), start in zip(cages, starts, strict=False)])
    points, uvs = (np.concatenate([cage[k] for cage in cages]) for k in (0, 2))
    gums = (np.arange(len(points)) >= starts[-2]).astype(float)

    subdivide, quads = catmull_clark(quads if upper else quads[:, ::-1], len(points))
    vertices = _on_arch(subdivide @ points, helper * 1000, ends[-1], upper) / 1000
    return Piece(vertices, quads, (subdivide @ uvs)[quads], {"gums": subdivide @ gums})


def _tooth(crown: Crown, along: float, square: tuple[int, int]) -> _Cage:
    """Three rings of four points, from inside the gum to the biting end, which is closed."""
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    rings = []
    for height, width, depth, inward in (
        (crown.height + 2.5, 0.9, 0.85, 0.3),
        (crown.height * 0.25, 1.02, (1 + crown.edge_depth) / 2, -0.5),
        (-0.3, crown.edge_width, crown.edge_depth, 0.3),
    ):
        size = np.array([crown.width * width, crown.depth * depth]) * _SHRINKAGE
        flat = corners * size + [along, inward + crown.depth * depth / 2]
        rings.append(np.insert(flat, 2, height + crown.short, 1))
    quads = np.concatenate([_sheet(3, 4, closed=True), [[8, 9, 10, 11]]])[:, ::-1]
    uvs = np.concatenate([corners * scale for scale in (0.95, 0.6, 0.3)]) + 0.5 + square
    return np.concatenate(rings), quads, uvs / [len(_UPPER), 4]


def _gums(crowns: tuple[Crown, ...], ends: np.ndarray, upper: bool) -> _Cage:
    """A ridge that the teeth grow out of. Their round necks cut its edge into arches."""
    along = np.linspace(-1, 1, _GUM_STATIONS) * (ends[-1] + 4)
    middles = ends - [crown.width / 2 for crown in crowns]
    neck, depth = (
        np.interp(abs(along), middles, values)
        for values in ([crown.height + crown.short for crown in crowns], [crown.depth for crown in crowns])
    )
    zero = np.zeros_like(along)
    section = [
        (zero + 1.2, neck + (11 if upper else 7)),
        (zero - 0.4, neck + 2.5),
        (zero + 1.0, neck - 1.5),
        (zero + 3.0, neck - 4),
        (depth, neck - 1.5),
        (depth + 6, neck + 6),
    ]
    points = np.stack([np.stack([along, inward, height], 1) for inward, height in section])
    points[:, [0, -1], 2] = neck[0] + 6  # the ends close
    uvs = np.stack(np.meshgrid(np.linspace(0, 1, _GUM_STATIONS), np.linspace(0.55, 1, len(section))), -1)
    return points.reshape(-1, 3), _sheet(len(section), _GUM_STATIONS)[:, ::-1], uvs.reshape(-1, 2)


def _sheet(rows: int, columns: int, closed: bool = False) -> np.ndarray:
    """The quads of a grid of points, whose rows are rings if `closed`."""
    index = np.arange(rows * columns).reshape(rows, columns)
    index = np.c_[index, index[:, 0]] if closed else index
    return np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], -1).reshape(-1, 4)


def _on_arch(points: np.ndarray, helper: np.ndarray, length: float, upper: bool) -> np.ndarray:
    """Bends a straight row of half-`length` into a dental arch that fits the `helper`'s box."""
    back, (half_width, _, front) = helper[:, 2].min(), helper.max(0)
    middle = helper[abs(helper[:, 0]) < 1, 1]
    x = np.linspace(-1.1, 1.1, 441)
    arch = np.stack([x * half_width * (0.84 if upper else 0.79), -(abs(x) ** 2.6) * (front - back) * 0.85], 1)
    steps = np.gradient(arch, axis=0)
    distance = np.cumsum(np.linalg.norm(steps, axis=1))
    distance -= np.interp(0, x, distance + distance[::-1]) / 2
    inward = np.stack([steps[:, 1], -steps[:, 0]], 1) / np.linalg.norm(steps, axis=1, keepdims=True)
    along = points[:, 0] * np.interp(1, x, distance) / length
    place, inward = (
        np.stack([np.interp(along, distance, column) for column in curve.T], 1) for curve in (arch, inward)
    )
    flat = place + inward * points[:, 1:2]
    # The helpers stand edge to edge; real rows overlap, the upper in front, and rise towards the back.
    y = middle.min() - 2.6 + points[:, 2] if upper else middle.max() - 1.2 - points[:, 2]
    return np.stack([flat[:, 0], y - 0.06 * flat[:, 1], flat[:, 1] + front - (0 if upper else 1.4)], 1)
