"""Searches renders of a mesh of any size and pose for its head."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..face.find import FaceModels, find_face
from ..face.pinning import pinned_landmarks, pins_suffice
from ..face.search import Candidate, search
from ..formats.pins import Pins
from ..progress import Progress, silent
from ..render.camera import Camera
from ..render.surface import Drawing
from .locate import INNER, Located, NoHeadError, head_centre, lift, locate_under, near_head
from .mesh import face_normals
from .similarity import Similarity, similarity
from .surface import Surface, simplified
from .template import Template

_FRAME = 0.16  # half the height of a close-up
_SIZE = 768
_NO_HEAD = (
    "No head was found on this mesh, from any side. Cut it down to the head, or give it its colours. If it "
    "faces +Z, NICP Fit shows that side: pin at least three points there."
)


@dataclass(frozen=True, eq=False)
class _Guess:
    placement: Similarity
    merit: float
    clay: bool


def locate_in_renders(
    surface: Surface, template: Template, models: FaceModels, pins: Pins = (), progress: Progress = silent
) -> Located:
    """`pins` correct the close-up of the head, or place one on the picture of a `NoHeadError`."""
    framed = _framing(surface)
    best = _search(surface, framed, template, models, progress)
    if best is None:
        return _by_pins(surface, framed, template, models, pins)
    near = near_head(surface, best.placement, template)
    close_up = Drawing(simplified(near, 0.0003), _close_up(template, _SIZE))
    picture = close_up.picture(best.clay)
    try:
        face = find_face(picture, models, mask=close_up.fragments.covered.float(), pins=pins)
    except AvatarTexError as error:
        raise NoHeadError(_NO_HEAD, picture) from error
    return Located(near, best.placement, moved(face, "cpu"), close_up.camera)


def _search(
    surface: Surface, framed: Similarity, template: Template, models: FaceModels, progress: Progress
) -> _Guess | None:
    """Looks at the mesh from ever more sides, until one shows a face that also has the depth of one."""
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
    return best


def _by_pins(
    surface: Surface, framed: Similarity, template: Template, models: FaceModels, pins: Pins
) -> Located:
    centre, extent = framed.inverse()(torch.zeros(3)), 1 / framed.scale
    camera = Camera.orbit(centre, extent, (_SIZE, _SIZE), distance=3 * extent, perspective=False)
    front = Drawing(simplified(surface, extent / _SIZE), camera)
    picture = front.picture()
    if not pins_suffice(pinned_landmarks(pins, picture)):
        raise NoHeadError(_NO_HEAD, picture)
    face = moved(find_face(picture, models, mask=front.fragments.covered.float(), pins=pins), "cpu")
    points, hit = lift(front, face.landmarks[INNER])
    if hit.float().mean() < 0.7:
        raise NoHeadError("The pins put much of the face beside the mesh. Move them onto it.", picture)
    return locate_under(face, camera, points, hit, surface, template)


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
    marks = template.landmarks.on(template.vertices)[INNER]
    for turn in range(3):
        seen = candidate.landmarks.points[INNER].cpu()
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
        near = near_head(surface, placement, template)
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
