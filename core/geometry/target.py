"""What a template should be wrapped onto: the outside of a head, without what lies over or inside it."""

import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn import functional

from ..render.camera import Camera
from ..render.surface import Drawing
from .mesh import face_normals
from .nicp import Cloud
from .surface import Surface, cells, pieces, simplified, weld

_SPACING = 0.0015
_SMALLEST_PIECE = 0.002  # square metres; an eyeball is just under it


def all_round(centre: Tensor, half_extent: float, size: int) -> list[Camera]:
    """Orthographic cameras towards the faces and corners of a cube, the front first."""
    sides = [(0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)]
    corners = [(yaw, pitch) for yaw in range(45, 360, 90) for pitch in (35, -35)]
    return [
        Camera.orbit(centre, half_extent, (size, size), *way, perspective=False) for way in sides + corners
    ]


def bare_head(surface: Surface, centre: Tensor, on_face: Tensor, hairy: bool = False) -> Surface:
    """The pieces that the points `on_face` [N,3] lie on, and any large ones that carry on where those end.

    That leaves out hair, lashes, spectacles, second walls and floating bits, unless they are fused.
    On a `hairy` mesh the large ones are likely to be hair, and are left out too.
    """
    first, group = weld(surface.vertices)
    welded = Surface(surface.vertices[first], group[surface.triangles])
    piece = pieces(welded.triangles, len(first))[welded.triangles[:, 0]]
    if (piece == piece[0]).all():
        return welded
    front = Drawing(welded, all_round(centre, 0.12, 256)[0])
    column, row = front.camera.project(on_face)[:, :2].long().clamp(0, 255).unbind(1)
    hit = front.fragments.face[row, column]
    votes = piece[hit[hit >= 0]].bincount(minlength=int(piece.max()) + 1) / len(on_face)
    if votes[votes > 0.1].sum() < 0.5:  # a soup of loose triangles
        return welded
    skin = (votes > 0.1)[piece]
    areas = torch.zeros_like(votes).index_add(
        0, piece, face_normals(welded.vertices, welded.triangles).norm(dim=1) / 2
    )
    others = (~skin & (areas > _SMALLEST_PIECE)[piece]).nonzero()[:, 0]
    if len(others) and not hairy:
        shown = _shown(simplified(welded.keeping(skin), 0.003), all_round(centre, 0.2, 96), centre)[0]
        skin[others] = ~covered(shown, welded.vertices[welded.triangles[others]].mean(1), centre)
    return welded.keeping(skin)


def covered(by: Tensor, points: Tensor, centre: Tensor) -> Tensor:
    """Which of `points` [N,3] lie in about the same direction from `centre` as one of `by` [M,3]."""
    known, asked = (functional.normalize(each - centre).numpy() for each in (by, points))
    return torch.from_numpy(KDTree(known).query(asked, distance_upper_bound=0.06)[0]).isfinite()


def outside(surface: Surface, centre: Tensor) -> Cloud:
    """The points of a life-size head that show from some side, with normals that face the viewer."""
    cameras = [*all_round(centre, 0.11, 320)[:1], *all_round(centre, 0.2, 288)]
    points, normals = _shown(simplified(surface, 0.0005), cameras, centre)
    # Cubes that also tell normals apart keep both sides of an ear.
    kept = cells(points + normals * _SPACING, _SPACING * 0.7)[0]
    return Cloud(points[kept].numpy(), normals[kept].numpy(), _SPACING)


def _shown(surface: Surface, cameras: list[Camera], centre: Tensor) -> tuple[Tensor, Tensor]:
    """Points [N,3] and normals [N,3], less those on the inside of a hollow head that is open somewhere."""
    found = []
    for camera in cameras:
        drawing = Drawing(surface, camera)
        clear = drawing.fragments.covered & (drawing.normals @ camera.rotation[2] > 0.25)
        found.append((drawing.positions[clear], drawing.normals[clear], drawing.fragments.face[clear]))
    points, normals, faces = (torch.cat(column) for column in zip(*found, strict=True))
    radial = (functional.normalize(points - centre) * normals).sum(1)
    winding = (face_normals(surface.vertices, surface.triangles)[faces] * normals).sum(1).sign()
    usual = winding[: len(found[0][0])].mean()  # from the front
    if usual.abs() > 0.9:
        kept = winding == usual.sign()
    else:  # of a sheet that shows both sides, the one away from the centre
        has_outer_side = torch.zeros(len(surface.triangles), dtype=torch.bool)
        kept = (radial > 0) | ~has_outer_side.index_fill(0, faces[radial > 0], True)[faces]
    between_ears = (points - centre)[:, 0].abs() < 0.06
    kept &= ~((radial < -0.2) & (normals[:, 2] < 0) & between_ears)  # an inner wall
    return points[kept], normals[kept]
