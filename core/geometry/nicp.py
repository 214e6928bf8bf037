"""Non-rigid ICP, on the CPU: first in a few smooth modes, then at every vertex, then undoing folds.

Lengths are metres on a life-size head, and the template starts roughly aligned with its target.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import linalg
from scipy.spatial import KDTree
from torch import Tensor

from ..progress import Progress, share, silent
from .folds import unfold
from .mesh import vertex_normals
from .stiffness import Stiffness
from .template import Anchors

# Per coarse round: the distance beyond which matches fade, and the error that one is thought to have.
_COARSE = ((0.03, 0.012), (0.02, 0.005), (0.012, 0.0025), (0.007, 0.0012), (0.004, 0.0007), (0.003, 0.0005))
# Per fine round: that distance, which blur, and how many steps share the matches.
_FINE = ((0.005, 0, 2), (0.003, 1, 2), (0.002, 1, 2))


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points on the outside of a target."""

    points: np.ndarray  # [N,3]
    normals: np.ndarray  # [N,3] unit, outwards
    spacing: float  # about the widest gap between neighbours

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, 24, compact_nodes=False, balanced_tree=False)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """How far `points` [N,3] are from the target, taking each of its points for a small disc."""
        distance, index = self.tree.query(points)
        height = np.abs(_dot(self.points[index] - points, self.normals[index]))
        return np.maximum(height, distance - self.spacing)

    def match(
        self, points: np.ndarray, normals: np.ndarray, reach: float, choices: int = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of `points` [N,3], a place [N,3] and normal [N,3] of the target, and trust in it [N].

        Of the nearest `choices`, it is the one that faces most nearly the same way.
        """
        distance, index = self.tree.query(
            points, range(1, choices + 1), 0.3, 2, 2.5 * reach + 2 * self.spacing
        )
        index = index.clip(max=len(self.points) - 1)
        agreement = np.einsum("nkc,nc->nk", self.normals[index], normals)
        best = np.arange(len(points)), (distance / self.spacing - 4 * agreement).argmin(1)
        place, normal = self.points[index[best]], self.normals[index[best]]
        offset = place - points
        height = _dot(offset, normal)
        # A match far to one side is the rim of a hole, or of the target.
        aside = np.sqrt((_dot(offset, offset) - height**2).clip(min=0)) - np.abs(height)
        trust = ((agreement[best] - 0.3) / 0.4).clip(0, 1) * (2 - aside / self.spacing).clip(0, 1)
        return place, normal, trust * np.isfinite(distance[best]) / (1 + (height / reach) ** 2) ** 2


@dataclass(frozen=True, eq=False)
class Marks:
    """Where points of the template should go."""

    anchors: Anchors
    places: Tensor  # [L,3]
    errors: Tensor  # [L,3] how far off each may be, along each axis; inf for unknown

    @classmethod
    def at_vertices(cls, vertices: Tensor, places: Tensor, error: float) -> "Marks":
        anchors = Anchors(vertices[:, None].expand(-1, 3), torch.full_like(places, 1 / 3))
        return cls(anchors, places, torch.full_like(places, error))

    def __add__(self, other: "Marks") -> "Marks":
        columns = (
            (each.anchors.corners, each.anchors.weights, each.places, each.errors) for each in (self, other)
        )
        corners, weights, places, errors = map(torch.cat, zip(*columns, strict=True))
        return Marks(Anchors(corners, weights), places, errors)


def nicp(
    stiffness: Stiffness,
    start: Tensor,
    cloud: Cloud,
    marks: Marks,
    trust: Tensor,
    stiff: Tensor,
    passes: int = 1,
    progress: Progress = silent,
) -> Tensor:
    """The vertices `start` [V,3], wrapped onto `cloud`.

    Vertices with no `trust` [V] seek no match and go along with the rest. Where `stiff` [V] is 1, they
    keep their own fine shape. More `passes` reach features that the template hardly has.
    """
    vertices = fit_modes(stiffness, start, cloud, marks, trust, share(progress, 0, 0.5)).numpy()
    for number, (reach, blur, steps) in enumerate(sorted(_FINE * passes, reverse=True)):
        vertices = _fit_vertices(
            stiffness, vertices, cloud, (trust * (1 - stiff)).numpy(), reach, blur, steps
        )
        progress(0.5 + 0.5 * (number + 1) / len(_FINE) / passes)
    return unfold(torch.from_numpy(vertices), start, stiffness.triangles, stiffness.hinges)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nc,nc->n", a, b)


def _normals(vertices: np.ndarray, triangles: Tensor) -> np.ndarray:
    return vertex_normals(torch.from_numpy(vertices), triangles).numpy()


def fit_modes(
    stiffness: Stiffness,
    start: Tensor,
    cloud: Cloud,
    marks: Marks,
    trust: Tensor,
    progress: Progress = silent,
) -> Tensor:
    """The coarse stage: Gauss-Newton on distances to tangent planes, so the template can slide."""
    rest, samples = start.numpy(), stiffness.samples[trust.numpy()[stiffness.samples] > 0]
    modes, at_marks = stiffness.modes[samples], marks.anchors.on(torch.from_numpy(stiffness.modes)).numpy()
    wanted, errors = (marks.places - marks.anchors.on(start)).numpy(), marks.errors.numpy()

    def landmark_terms(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blocks = [(at_marks.T * axis) @ at_marks + np.diag(stiffness.costs) for axis in weights.T]
        return linalg.block_diag(*blocks), ((weights * wanted).T @ at_marks).ravel()

    def solved(system: np.ndarray, pull: np.ndarray) -> np.ndarray:
        amounts = linalg.cho_solve(linalg.cho_factor(system, check_finite=False), pull, check_finite=False)
        return amounts.reshape(3, -1).T.astype(np.float32)

    amounts = solved(*landmark_terms((2 * errors) ** -2.0))
    for number, (reach, error) in enumerate(_COARSE):
        vertices = rest + stiffness.modes @ amounts
        if number % 2 == 0:
            normals = _normals(vertices, stiffness.triangles)[samples]
        place, normal, weight = cloud.match(vertices[samples], normals, reach, 4)
        root = (np.sqrt(weight * trust.numpy()[samples]) / error).astype(np.float32)
        slopes = ((normal * root[:, None])[:, :, None] * modes[:, None]).reshape(len(samples), -1)
        misses = (((at_marks @ amounts - wanted) / errors) ** 2).sum(1, keepdims=True)
        system, pull = landmark_terms(errors**-2.0 / (1 + misses / 25))
        amounts = solved(
            system + slopes.T @ slopes, pull + (root * _dot(place - rest[samples], normal)) @ slopes
        )
        progress((number + 1) / len(_COARSE))
    return torch.from_numpy(rest + stiffness.modes @ amounts)


def _fit_vertices(
    stiffness: Stiffness,
    vertices: np.ndarray,
    cloud: Cloud,
    trust: np.ndarray,
    reach: float,
    blur: int,
    steps: int,
) -> np.ndarray:
    """Moves each vertex by the blurred mean of the steps that would take its neighbours to the target."""
    seeking = np.flatnonzero(trust > 0)
    place, normal, weight = cloud.match(
        vertices[seeking], _normals(vertices, stiffness.triangles)[seeking], reach
    )
    weight = weight * (trust * stiffness.areas)[seeking]
    sums = np.zeros((len(vertices), 4), order="F")
    for _ in range(steps):
        sums[seeking] = np.c_[normal * (weight * _dot(place - vertices[seeking], normal))[:, None], weight]
        means = stiffness.blurs[blur].solve(sums)
        vertices = vertices + (means[:, :3] / (0.9 * means[:, 3:] + 0.1)).astype(np.float32)
    return vertices
