"""Finds the head on a mesh of any size and pose, and stands it where the template stands."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..face import numbering
from ..face.face import Face
from ..face.find import FaceModels, find_face
from ..face.search import Candidate, search
from ..pixels import pixel_centres
from ..progress import Progress, silent
from ..render.camera import Camera
from ..render.surface import Drawing
from .framing import subject_square
from .mesh import face_normals
from .similarity import Similarity, similarity
from .surface import Surface, simplified
from .template import Template

REACH = 0.24  # metres from the middle of the head, beyond which a mesh is of no interest
_FRAME = 0.16  # half the height of a close-up
_INNER = [number for number in range(numbering.ON_SKIN) if number not in numbering.OVAL]
_NO_HEAD = (
    "No head was found on this mesh, from any side. If it was made from the portrait, set `landmarks` to "
    "`portrait`, which also takes your pins. Otherwise cut the mesh down to the head, or give it its colours."
)


class NoHeadError(AvatarTexError):
    pass


@dataclass(frozen=True, eq=False)
class Located:
    """A head at life size, upright and facing +Z, and a picture in which its landmarks are known."""

    surface: Surface  # only what is near the head
    placement: Similarity  # from the mesh as it came
    face: Face
    camera: Camera  # orthographic, over `face.image`


@dataclass(frozen=True, eq=False)
class _Guess:
    placement: Similarity
    merit: float
    clay: bool


def head_centre(template: Template) -> Tensor:
    """The middle [3] of the skull and face."""
    low, high = template.vertices[(template.regions["scalp"] + template.regions["face"]) > 0.5].aminmax(dim=0)
    return (low + high) / 2


def locate_in_renders(
    surface: Surface, template: Template, models: FaceModels, progress: Progress = silent
) -> Located:
    """Looks at the mesh from ever more sides, until one shows a face that also has the depth of one."""
    framed = _framing(surface)
    rough = simplified(replace(surface, vertices=framed(surface.vertices)), 1 / 200)
    best, looks = None, list(_looks(rough))
    for number, (camera, clay, levels) in enumerate(looks):
        progress(0.8 * number / len(looks))
        drawing = Drawing(rough, camera)
        for candidate in _candidates(drawing.picture(clay), models, levels)[:3]:
            guess = _examine(surface, framed, drawing, candidate, clay, template, models)
            if guess and (best is None or guess.merit > best.merit):
                best = guess
        if best and best.merit > 0.8 - 0.02 * number:
            break
    if best is None:
        raise NoHeadError(_NO_HEAD)

    near = _near_head(surface, best.placement, template)
    close_up = Drawing(simplified(near, 0.0003), _close_up(template, 768))
    try:
        face = find_face(close_up.picture(best.clay), models, mask=close_up.fragments.covered.float())
    except AvatarTexError as error:
        raise NoHeadError(_NO_HEAD) from error
    return Located(near, best.placement, moved(face, "cpu"), close_up.camera)


def locate_through(face: Face, surface: Surface, template: Template) -> Located:
    """For a mesh made from the portrait: seen from +Z, its outline is that of the person there."""
    low, high = surface.vertices.aminmax(dim=0)
    square, (height, width) = subject_square(face), face.image.shape[:2]
    extent = float((high - low)[:2].max())
    camera = Camera.orbit((low + high) / 2, extent / 2, (512, 512), distance=extent, perspective=False)
    drawing = Drawing(simplified(surface, extent / 512), camera)
    covered = drawing.fragments.covered
    person = face.mask_at("person", square.to_image(pixel_centres(camera.size) / 512)) > 0.5
    points, hit = lift(drawing, square.from_image(face.landmarks[_INNER]) * 512)
    if (covered & person).sum() < 0.7 * (covered | person).sum() or hit.float().mean() < 0.7:
        raise NoHeadError(
            "From +Z this mesh does not have the outline of the person in the portrait, so it was not made "
            "from it. Set `landmarks` to `renders`."
        )
    marks = template.landmarks.on(template.vertices)[_INNER]
    placement = similarity(points, marks, hit * face.weights[_INNER].clamp(min=0.05))

    # The same view, over the whole portrait and from the template's frame.
    per_pixel = extent / square.side
    middle = camera.position + per_pixel * torch.tensor([width / 2 - square.x, square.y - height / 2, 0])
    rotation = placement.rotation.T
    whole = Camera(
        rotation,
        -rotation @ placement(middle),
        height / 2 * per_pixel * placement.scale,
        (height, width),
        False,
    )
    return Located(_near_head(surface, placement, template), placement, face, whole)


def lift(drawing: Drawing, xy: Tensor) -> tuple[Tensor, Tensor]:
    """The points [N,3] of the surface under pixels `xy` [N,2], and whether there is any [N]."""
    height, width = drawing.camera.size
    column, row = xy.floor().long().unbind(1)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    at = row.clamp(0, height - 1), column.clamp(0, width - 1)
    return drawing.positions[at], drawing.fragments.covered[at] & inside


def _framing(surface: Surface) -> Similarity:
    """Brings the bulk of the mesh into the unit ball. Stray bits may stay outside."""
    triangles = surface.triangles[:: len(surface.triangles) // 100_000 + 1]
    extent = (surface.vertices.amax(0) - surface.vertices.amin(0)).max()
    areas = face_normals(surface.vertices / extent, triangles).norm(dim=1).repeat_interleave(3)
    values, order = surface.vertices[triangles.flatten()].sort(0)
    shares = (areas[order].cumsum(0) / areas.sum().clamp(min=1e-30)).T.contiguous()
    ranks = torch.searchsorted(shares, torch.tensor([[0.01, 0.99]] * 3)).clamp(max=len(values) - 1)
    low, high = values.gather(0, ranks.T)
    if not areas.sum() > 0 or (high == low).all():
        raise NoHeadError(_NO_HEAD)
    scale = 1.6 / float((high - low).max())
    return Similarity(torch.eye(3), scale, -(low + high) / 2 * scale)


def _looks(rough: Surface) -> Iterator[tuple[Camera, bool, int]]:
    """Cameras, whether to draw bare clay, and how many sizes of face to seek; the likeliest first."""
    sides = [(0, 0), (0, -90), (180, 0), (0, 90), (90, 0), (270, 0)]
    corners = [(yaw, pitch) for yaw in range(45, 360, 90) for pitch in (35, -35)]

    def camera(yaw: float, pitch: float, size: int) -> Camera:
        return Camera.orbit(torch.zeros(3), 1, (size, size), yaw, pitch, 3, perspective=False)

    for yaw, pitch in sides + corners:
        yield camera(yaw, pitch, 256), False, 1
    if rough.coloured:
        yield from ((camera(yaw, pitch, 256), True, 1) for yaw, pitch in sides)
    # A whole figure has a small head, and faces along one of its two shorter axes.
    for axis, sign in itertools.product(torch.linalg.eigh(rough.vertices.T.cov())[1].T[:2], (1, -1)):
        x, y, z = (axis * sign).tolist()
        yield (
            camera(math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z))), 768),
            False,
            2,
        )


def _candidates(picture: Tensor, models: FaceModels, levels: int) -> list[Candidate]:
    *_, (found, _) = itertools.islice(search(picture, models), levels)
    return found


def _examine(
    surface: Surface,
    placement: Similarity,
    drawing: Drawing,
    candidate: Candidate,
    clay: bool,
    template: Template,
    models: FaceModels,
) -> _Guess | None:
    """Turns to face a candidate, twice over. None unless it still looks like a face, and bulges like one."""
    marks = template.landmarks.on(template.vertices)[_INNER]
    for turn in range(3):
        seen = candidate.landmarks.points[_INNER].cpu()
        points, hit = lift(drawing, seen[:, :2])
        if hit.float().mean() < 0.7:
            return None
        if turn == 0:  # at a slant the network's own depths are safer than the mesh's
            back = drawing.camera.rotation[2]
            off = -seen[:, 2] / drawing.camera.focal - points @ back
            points = points + (off - off[hit].median())[:, None] * back
        step = similarity(points, marks, hit.float())
        placement = placement.then(step)
        if turn == 2:
            break
        near = _near_head(surface, placement, template)
        if not len(near.triangles):
            return None
        drawing = Drawing(simplified(near, 0.001), _close_up(template, 320))
        found = _candidates(drawing.picture(clay), models, 1)
        if not found:
            return None
        candidate = found[0]

    # A flat picture of a face, or a mask seen from inside, has the wrong depths.
    depth, expected = step(points)[hit, 2], marks[hit, 2]
    miss = float((depth - expected).abs().median())
    if (
        miss > 0.007
        or torch.corrcoef(torch.stack([depth.clamp(min=expected.min()), expected]))[0, 1].nan_to_num() < 0.5
    ):
        return None
    return _Guess(placement, candidate.score - 20 * miss, clay) if candidate.score > 0.55 else None


def _close_up(template: Template, size: int) -> Camera:
    return Camera.orbit(head_centre(template), _FRAME, (size, size), perspective=False)


def _near_head(surface: Surface, placement: Similarity, template: Template) -> Surface:
    placed = replace(surface, vertices=placement(surface.vertices))
    near = (placed.vertices - head_centre(template)).norm(dim=1) < REACH
    return placed.keeping(near[placed.triangles].any(1))
