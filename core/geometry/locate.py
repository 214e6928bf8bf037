"""Stands a head mesh where the template stands, by the landmarks in a picture of it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..face import numbering
from ..face.face import Face
from ..pixels import pixel_centres
from ..render.camera import Camera
from ..render.surface import Drawing
from .framing import subject_square
from .similarity import Similarity, similarity
from .surface import Surface, simplified
from .template import Template

INNER = [number for number in range(numbering.ON_SKIN) if number not in numbering.OVAL]
_REACH = 0.24  # metres from the middle of the head, beyond which a mesh is of no interest


class NoHeadError(AvatarTexError):
    def __init__(self, message: str, picture: Tensor | None = None) -> None:
        super().__init__(message)
        self.picture = picture  # [H,W,3] a render on which pins could help


@dataclass(frozen=True, eq=False)
class Located:
    """A head at life size, upright and facing +Z, and a picture in which its landmarks are known."""

    surface: Surface  # only what is near the head
    placement: Similarity  # from the mesh as it came
    face: Face
    camera: Camera  # orthographic, over `face.image`


def head_centre(template: Template) -> Tensor:
    """The middle [3] of the skull and face."""
    low, high = template.vertices[(template.regions["scalp"] + template.regions["face"]) > 0.5].aminmax(dim=0)
    return (low + high) / 2


def locate_through(face: Face, surface: Surface, template: Template, wary: bool = False) -> Located:
    """For a mesh made from the portrait: seen from +Z, its outline is that of the person there.

    When that is only a guess, `wary` asks for a closer outline, and for some relief under the features.
    """
    low, high = surface.vertices.aminmax(dim=0)
    square, (height, width) = subject_square(face), face.image.shape[:2]
    extent = float((high - low)[:2].max())
    camera = Camera.orbit((low + high) / 2, extent / 2, (512, 512), distance=extent, perspective=False)
    drawing = Drawing(simplified(surface, extent / 512), camera)
    covered = drawing.fragments.covered
    person = face.mask_at("person", square.to_image(pixel_centres(camera.size) / 512)) > 0.5
    points, hit = lift(drawing, square.from_image(face.landmarks[INNER]) * 512)
    alike = (covered & person).sum() / (covered | person).sum()
    if not alike > 0.7 or hit.float().mean() < 0.7 or (wary and (alike < 0.8 or _smooth(points[hit]))):
        raise NoHeadError(
            "From +Z this mesh does not have the outline of the person in the portrait, so it was not made "
            "from it. Set `landmarks` to `renders`."
        )
    per_pixel = extent / square.side
    middle = (low + high) / 2 + per_pixel * torch.tensor([width / 2 - square.x, square.y - height / 2, 0])
    whole = Camera.orbit(middle, height / 2 * per_pixel, (height, width), distance=extent, perspective=False)
    return locate_under(face, whole, points, hit, surface, template)


def _smooth(points: Tensor) -> bool:
    """Whether a face's `points` [N,3] lie on a plain dome, as they would on a ball."""
    x, y, z = ((points - points.mean(0)) / points[:, :2].std(0).norm()).T
    terms = torch.stack([x**0, x, y, x * x, x * y, y * y], 1)
    return bool((z - terms @ torch.linalg.solve(terms.T @ terms, terms.T @ z)).std() < 0.015)


def locate_under(
    face: Face, camera: Camera, points: Tensor, hit: Tensor, surface: Surface, template: Template
) -> Located:
    """`camera` shows the mesh as `face` does, whose `INNER` landmarks lie on `points` [N,3] where `hit`."""
    marks = template.landmarks.on(template.vertices)[INNER]
    placement = similarity(points, marks, hit * face.weights[INNER].clamp(min=0.05))
    rotation = camera.rotation @ placement.rotation.T
    camera = replace(
        camera,
        rotation=rotation,
        translation=-rotation @ placement(camera.position),
        half_height=camera.half_height * placement.scale,
    )
    return Located(near_head(surface, placement, template), placement, face, camera)


def lift(drawing: Drawing, xy: Tensor) -> tuple[Tensor, Tensor]:
    """The points [N,3] of the surface under pixels `xy` [N,2], and whether there is any [N]."""
    height, width = drawing.camera.size
    column, row = xy.floor().long().unbind(1)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    at = row.clamp(0, height - 1), column.clamp(0, width - 1)
    return drawing.positions[at], drawing.fragments.covered[at] & inside


def near_head(surface: Surface, placement: Similarity, template: Template) -> Surface:
    placed = replace(surface, vertices=placement(surface.vertices))
    near = (placed.vertices - head_centre(template)).norm(dim=1) < _REACH
    return placed.keeping(near[placed.triangles].any(1))
