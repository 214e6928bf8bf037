"""NICP Fit: a head from any mesh of one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..face import numbering
from ..face.face import Face
from ..face.find import FaceModels
from ..formats.pins import Pins
from ..head import Head
from ..limits import MAX_VIEWS
from ..pixels import smoothstep
from ..progress import Progress, share, silent
from .expression import expression_offsets
from .folds import folded, unfold
from .hair import has_much_hair, under_hair
from .locate import Located, NoHeadError, head_centre, locate_through
from .marks import marks_on, with_lips_shut
from .mesh_search import locate_in_renders
from .mesh_views import OWN_VIEWS, own_views
from .nicp import Cloud
from .parts import seat_parts
from .portrait_fit import fit_portrait, fit_views
from .similarity import similarity
from .surface import Surface, checked
from .target import bare_head, outside
from .template import Template
from .wrap import wrap, wrapper

LANDMARK_SOURCES = ("auto", "renders", "portrait")
_LEAST_MATCHED = 0.5  # of the face


def fit_mesh(
    surface: Surface,
    template: Template,
    models: FaceModels,
    faces: Sequence[Face] = (),
    landmarks: str = LANDMARK_SOURCES[0],
    own_colours: bool = True,
    neutral: bool = True,
    pins: Pins = (),
    progress: Progress = silent,
) -> tuple[Head, Face]:
    """The head, on the template's device, and the picture in which it was found on `surface`.

    It has a view for each of the portraits `faces`, and then, with `own_colours`, views of the mesh itself.
    With `neutral`, a clear expression on the mesh is taken out of the head's shape.
    `pins` are for a render of the mesh; a portrait's own are in its face.
    """
    device, template = template.vertices.device, moved(template, "cpu")
    surface = checked(moved(surface, "cpu"))
    own_colours = own_colours and surface.coloured
    if own_colours and len(faces) + OWN_VIEWS > MAX_VIEWS:
        raise AvatarTexError(
            f"The mesh's own colours take {OWN_VIEWS} of a head's {MAX_VIEWS} views. Turn them off, or give "
            f"at most {MAX_VIEWS - OWN_VIEWS} portraits."
        )
    located = _locate(surface, template, models, faces, landmarks, pins, share(progress, 0, 0.3))

    head, wrapped, expression = fit_located(located, template, neutral, share(progress, 0.3, 0.8))
    if faces:
        head = fit_views(faces, head, share(progress, 0.8, 0.95))
    if own_colours:
        own = own_views(head, located, wrapped, expression)
        head = replace(head, views=head.views + own)
    return moved(head, device), located.face


def fit_located(
    located: Located, template: Template, neutral: bool, progress: Progress = silent
) -> tuple[Head, Tensor, Tensor]:
    """The head, its vertices [V,3] as they lie on the mesh, and the expression [E] that was taken out."""
    # The fit to the picture supplies what the mesh lacks or hides, and tells its expression.
    guess = fit_portrait([located.face], template, share(progress, 0, 0.3))
    weights = guess.views[0].expression
    weights = weights * smoothstep(0.15, 0.3, weights)
    offsets = torch.tensordot(weights, expression_offsets(guess), 1)
    start = guess.vertices + offsets

    usual = template.landmarks[: numbering.ON_SKIN].on(template.vertices)
    below_eyes = usual[usual[:, 1] < usual[numbering.NOSE_BRIDGE[3], 1]]
    bare = bare_head(located.surface, head_centre(template), below_eyes, has_much_hair(located.face))
    marks = marks_on(bare, located, template, start)
    onto = similarity(marks.anchors.on(start), marks.places, marks.errors[:, 2].isfinite().float() + 0.1)
    start, cloud = onto(start), outside(bare, head_centre(template))
    hidden = under_hair(located, template, start, cloud)
    wrapped = wrap(template, start, cloud, with_lips_shut(marks, start), hidden, share(progress, 0.5, 1))
    offsets = onto(offsets) - onto.translation
    report = _report(template, wrapped, hidden, cloud, located.face.image)

    stiffness = wrapper(template).stiffness
    topology = template.vertices, stiffness.triangles, stiffness.hinges
    vertices = unfold(seat_parts(template, wrapped - offsets * neutral), *topology)
    report["folded_faces"] = int(folded(vertices, *topology).sum())
    return Head(template, vertices, report=report), wrapped, weights * neutral


def _locate(
    surface: Surface,
    template: Template,
    models: FaceModels,
    faces: Sequence[Face],
    source: str,
    pins: Pins,
    progress: Progress,
) -> Located:
    if source not in LANDMARK_SOURCES:
        raise AvatarTexError(f"`landmarks` must be one of {', '.join(LANDMARK_SOURCES)}, not {source!r}.")
    if source == "portrait":
        if not faces:
            raise AvatarTexError("To find the face through the portrait, connect the portrait's Find Face.")
        return locate_through(moved(faces[0], "cpu"), surface, template)

    def through_portrait() -> Located | None:
        with suppress(NoHeadError):
            return locate_through(moved(faces[0], "cpu"), surface, template, wary=True)
        return None

    either = source == "auto" and bool(faces)
    if either and faces[0].pins and (located := through_portrait()):
        return located  # the user has said where the features are
    try:
        return locate_in_renders(surface, template, models, pins, progress)
    except NoHeadError:
        if either and (located := through_portrait()):
            return located
        raise


def _report(
    template: Template, vertices: Tensor, hidden: Tensor, cloud: Cloud, picture: Tensor
) -> dict[str, float]:
    """How near the wrapped skin is to the mesh. Refuses a mesh that it could not get near to."""
    exposed = wrapper(template).exposed > 0.9
    distance = torch.from_numpy(cloud.distances(vertices[exposed].numpy()))
    face = ((template.regions["face"] > 0.5) & ~hidden)[exposed]
    on_mesh = distance < 0.003
    if not on_mesh[face].float().mean() > _LEAST_MATCHED:
        raise NoHeadError(
            "The mesh has a face's landmarks but not its shape. Check that it is a solid head.", picture
        )
    return {
        "face_error_mm": round(float(distance[face].mean()) * 1000, 3),
        "head_error_mm": round(float(distance[on_mesh].mean()) * 1000, 3),
        "share_on_mesh": round(float(on_mesh.float().mean()), 3),
    }
