"""A user's own head mesh before it becomes a template, and which of its pieces is what."""

from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..face import numbering
from .mesh import face_normals
from .surface import pieces
from .template import PARTS, Template

_INSIDE_MOUTH = ("teeth_upper", "teeth_lower", "tongue")


@dataclass(frozen=True, eq=False)
class PolygonMesh:
    """The fields are those of `Template`."""

    name: str
    vertices: Tensor  # [V,3]
    polygons: Tensor  # [P,4]
    uvs: Tensor  # [P,4,2]

    @cached_property
    def corners(self) -> Tensor:
        """The polygons [P,4], with a triangle's first corner again as its fourth."""
        return self.polygons.where(self.polygons >= 0, self.polygons[:, :1])

    def triangles(self, chosen: Tensor) -> Tensor:
        """Those [F,3] of the `chosen` [P] polygons."""
        polygons = self.polygons[chosen]
        return polygons[:, [[0, 1, 2], [0, 2, 3]]][polygons[:, 2:] >= 0]

    @cached_property
    def piece(self) -> Tensor:
        """[P] a number shared by connected polygons"""
        return _connected(self.corners)

    @cached_property
    def island(self) -> Tensor:
        """[P] a number shared by polygons that are connected in the UVs too"""
        uvs = self.uvs.where(self.polygons[..., None] >= 0, self.uvs[:, :1])
        keys = torch.cat([self.corners[..., None], (uvs * 1e5).round().long()], -1)
        return _connected(keys.flatten(0, 1).unique(dim=0, return_inverse=True)[1].view(-1, 4))

    @cached_property
    def main_piece(self) -> Tensor:
        """[P] whether a polygon belongs to the piece with the most area"""
        first, second = (
            face_normals(self.vertices, self.corners[:, half]).norm(dim=1) for half in ([0, 1, 2], [0, 2, 3])
        )
        return self.piece == self.piece.bincount(first + second).argmax()


def name_parts(mesh: PolygonMesh, on_skin: Tensor, guide: Template) -> Tensor:
    """The part [P] of each polygon, by the `guide` that was wrapped round the mesh.

    `on_skin` [V] marks the vertices that lie on the guide's skin.
    """
    parts = torch.full((len(mesh.polygons),), PARTS.index("extras"))
    marks = guide.landmarks.on(guide.vertices)
    eyes, mouth = (
        torch.stack([marks[ring].mean(0) for ring in numbering.EYE.values()]),
        marks[numbering.MOUTH].mean(0),
    )
    inside = guide.faces_of(*_INSIDE_MOUTH)
    tree = KDTree(guide.vertices[guide.triangles[inside]].mean(1).numpy())

    def points_of(chosen: Tensor) -> tuple[Tensor, float]:
        own = mesh.corners[chosen].unique()
        return mesh.vertices[own], float(on_skin[own].float().mean())

    def pocket(points: Tensor) -> str | None:
        if torch.cdist(points, eyes).amin(1).max() < 0.045:
            return "sockets"
        return (
            "mouth" if (points - mouth).norm(dim=1).max() < 0.11 and points[:, 2].mean() < mouth[2] else None
        )

    for number in mesh.piece.unique():
        piece = mesh.piece == number
        points, share = points_of(piece)
        if mesh.main_piece[piece][0] or (share > 0.4 and pocket(points) != "sockets"):
            for island in mesh.island[piece].unique():
                points, share = points_of(mesh.island == island)
                parts[mesh.island == island] = PARTS.index(
                    (pocket(points) if share < 0.4 else None) or "skin"
                )
        elif pocket(points) == "mouth":
            parts[piece] = _in_mouth(points, guide.triangle_parts[inside], tree)
    _sort_teeth(mesh, parts)
    for side, centre in zip(numbering.EYE, eyes, strict=True):
        if (ball := _eyeball(mesh, parts == PARTS.index("extras"), centre)) is not None:
            parts[mesh.piece == ball] = PARTS.index(f"eye_{side}")
    return parts


def _connected(corners: Tensor) -> Tensor:
    halves = corners[:, [[0, 1, 2], [0, 2, 3]]].flatten(0, 1)
    return pieces(halves, int(corners.max()) + 1)[corners[:, 0]]


def _in_mouth(points: Tensor, guide_parts: Tensor, tree: KDTree) -> int:
    """A tooth, a row of teeth or a tongue; what spans both jaws counts as the mouth's lining."""
    votes = guide_parts[tree.query(points.numpy())[1]].bincount()
    large = (points.amax(0) - points.amin(0))[1] > 0.035
    return PARTS.index("mouth") if large else int(votes.argmax())


def _sort_teeth(mesh: PolygonMesh, parts: Tensor) -> None:
    """Separate teeth go to the jaw on whose side of the bite they are. The guide's bite lies a little off."""
    teeth = (parts == PARTS.index("teeth_upper")) | (parts == PARTS.index("teeth_lower"))
    numbers, tooth = mesh.piece[teeth].unique(return_inverse=True)
    if len(numbers) < 16:
        return
    points = mesh.vertices[mesh.corners[teeth]].mean(1)
    middles = torch.zeros(len(numbers), 3).index_add(0, tooth, points) / tooth.bincount()[:, None]
    _, y, z = (middles - middles.mean(0)).unbind(1)
    above = y > z * (y @ z) / (z @ z)
    parts[teeth] = torch.where(above[tooth], PARTS.index("teeth_upper"), PARTS.index("teeth_lower"))


def _eyeball(mesh: PolygonMesh, loose: Tensor, opening: Tensor) -> int | None:
    """The number of the round piece behind an eye's `opening` [3] that reaches farthest forward."""
    fronts = {}
    for number in mesh.piece[loose].unique().tolist():
        low, high = mesh.vertices[mesh.corners[mesh.piece == number]].flatten(0, 1).aminmax(dim=0)
        width, height, depth = high - low
        covers = ((low + high) / 2 - opening)[:2].norm() < 0.3 * width and abs(high[2] - opening[2]) < 0.015
        if covers and 0.015 < width < 0.08 and height > 0.7 * width and depth > 0.3 * width:
            fronts[number] = float(high[2])
    return max(fronts, key=fronts.__getitem__, default=None)
