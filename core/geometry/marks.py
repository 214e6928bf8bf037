"""Turns the landmarks in a picture of a mesh into places on that mesh."""

from dataclasses import replace

import torch
from torch import Tensor

from ..face import numbering
from ..pixels import smoothstep
from ..render.surface import Drawing
from .lids import lid_edges
from .locate import Located, lift
from .nicp import Marks
from .similarity import similarity
from .surface import Surface, simplified
from .template import Anchors, Template

OPENINGS = [*numbering.EYE["left"], *numbering.EYE["right"], *numbering.MOUTH]
FEATURES = [*OPENINGS, *numbering.LIPS, *numbering.NOSE_BASE]
_AJAR = 0.005  # metres


def marks_on(bare: Surface, located: Located, template: Template, start: Tensor) -> Marks:
    """Each landmark goes onto its line of sight, and to the surface if that is near its place on `start`."""
    camera, count = located.camera, numbering.ON_SKIN
    expected, back = template.landmarks[:count].on(start), camera.rotation[2]
    expected = similarity(expected, template.landmarks[:count].on(template.vertices), torch.ones(count))(
        expected
    )
    places = on_lines_of_sight(expected, located)
    middle = places.mean(0)
    tight = replace(camera, translation=-camera.rotation @ (middle + back), half_height=0.12, size=(384, 384))
    bare = simplified(bare, 0.0003)
    points, hit = lift(Drawing(bare, tight), tight.project(places)[:, :2])
    depth = (points - places) @ back
    usual = depth[hit].nanmedian().nan_to_num()
    hit &= (depth - usual).abs() < 0.02
    hit[OPENINGS + numbering.OVAL] = False  # there a pixel's error is a long way in depth
    places += back * depth.where(hit, usual)[:, None]

    errors = torch.full((count, 3), 0.003)
    errors[FEATURES] = 0.0007
    errors[numbering.OVAL] = 0.012
    errors[:, 2] = torch.where(hit, 0.004, torch.inf)
    errors /= located.face.weights[:count, None].clamp(min=0.01).sqrt()
    for side, ring in numbering.EYE.items():
        if located.face.pins.keys().isdisjoint(ring) and (edge := lid_edges(bare, places, side)) is not None:
            places[ring], errors[ring] = edge, torch.tensor([0.0005, 0.0003, 0.0015])
    if located.face.stylized > 0.5 and numbering.NOSE_TIP not in located.face.pins:
        _point_nose(places, errors, bare)
    errors[[number for number in located.face.pins if number < count], :2] = 0.0003
    return Marks(template.landmarks[:count], places, errors)


def on_lines_of_sight(points: Tensor, located: Located) -> Tensor:
    """The first N landmarks' `points` [N,3], slid across the picture onto the landmarks found in it."""
    camera = located.camera
    off = (located.face.landmarks[: len(points)] - camera.project(points)[:, :2]) / camera.focal
    return points + off * torch.tensor([1, -1]) @ camera.rotation[:2]


def with_lips_shut(marks: Marks, start: Tensor) -> Marks:
    """If the lips are barely parted, asks for them to meet, wherever the surface says that their line is."""
    upper, lower = numbering.UPPER_LIP_INNER[1:-1], numbering.LOWER_LIP_INNER[1:-1]
    if (marks.places[upper] - marks.places[lower])[:, 1].max() > _AJAR:
        return marks
    # Anchors with the weights 1 and -1 measure the step from one vertex to another.
    nearest = marks.anchors.corners.gather(1, marks.anchors.weights.argmax(1, keepdim=True))[:, 0]
    gaps = Anchors(
        torch.stack([nearest[upper], nearest[lower], nearest[lower]], 1),
        torch.tensor([[1.0, -1, 0]] * len(upper)),
    )
    shut = gaps.on(start) - (marks.anchors[upper].on(start) - marks.anchors[lower].on(start))
    errors = torch.tensor([[torch.inf, 0.00015, torch.inf]] * len(upper))
    return marks + Marks(gaps, shut, errors)


def _point_nose(places: Tensor, errors: Tensor, bare: Surface) -> None:
    """A drawn nose is hardly more than its tip, which the shape shows far better than a picture does."""
    tip = places[numbering.NOSE_TIP].clone()
    near = bare.vertices[(bare.vertices - tip)[:, :2].norm(dim=1) < 0.012]
    if not len(near):
        return
    peak = near[near[:, 2].argmax()]
    if (peak - tip)[:2].norm() < 0.011 and (peak - tip)[2].abs() < 0.02:  # a summit, not a slope
        share = smoothstep(0.024, 0.012, (places - tip)[:, :2].norm(dim=1))
        errors[share > 0.5] = errors[share > 0.5].clamp(min=0.01)
        places[numbering.NOSE_TIP], errors[numbering.NOSE_TIP] = peak, 0.0005
