"""One reconstruction from end to end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..asset.assemble import assemble
from ..errors import AvatarTexError
from ..face.face import Face
from ..face.find import find_face, load_face_models
from ..formats.images import ImageSource, load_cutout, load_mask
from ..formats.pins import load_pins
from ..head import Head
from ..headless.folders import REPORT_VERSION
from ..models import preset_models, require_all
from ..packages import naming_missing_packages
from ..progress import Progress, share, silent
from ..texture.atlas import atlas
from . import shape, texture
from .options import DEFAULT_PRESET, Options, check_views
from .result import Reconstruction
from .stages import Stages, choose_device


def reconstruct(
    image: ImageSource, *, views: Sequence[ImageSource] = (), progress: Progress = silent, **options: Any
) -> Reconstruction:
    """Makes a textured head from `image`: a path, a Pillow image, or an array or tensor [H,W,C].

    `views` are more pictures of the same person. `options` are `preset` and the fields of `Options`.
    `progress` gets the share done, and cancels by raising.
    """
    if not isinstance(views, list | tuple):
        raise AvatarTexError("views must be a list of pictures.")
    with naming_missing_packages():
        return run([image, *views], Options.of(**options), progress)


def plan(options: Options) -> dict[str, float]:
    """The stages that will run, in rough seconds. Raises if any model is missing."""
    require_all(preset_models(DEFAULT_PRESET), options.models)
    return {"Find Face": 1.0, **shape.plan(options), **texture.plan(options), "Save Head": 0.3}


def run(images: Sequence[ImageSource], options: Options, progress: Progress = silent) -> Reconstruction:
    check_views(len(images))
    stages = Stages(plan(options), choose_device(options.device), progress)
    exclude = load_mask(options.exclude).to(stages.device) if options.exclude else None
    faces = stages.run("Find Face", _find_faces, images, options, stages.device)
    head = shape.fit(faces, options, stages)
    if exclude is not None:  # it was drawn on the portrait, and not on the other views
        exclude = torch.cat([exclude[None], exclude.new_zeros(len(head.views) - 1, *exclude.shape)])
    colours, confidence = texture.paint(head, exclude, options, stages)
    asset = stages.run("Save Head", assemble, head, colours, options.finish)
    return Reconstruction(
        head, colours, confidence, asset, _report(head, confidence, stages), options.formats
    )


def _find_faces(
    images: Sequence[ImageSource], options: Options, device: torch.device, progress: Progress
) -> list[Face]:
    models = load_face_models(options.models, device)
    pins = load_pins(options.pins) if options.pins else None
    faces = []
    for number, source in enumerate(images):
        step = share(progress, number / len(images), (number + 1) / len(images))
        try:
            image, opacity = load_cutout(source)
            index = options.face if number == 0 else 0
            faces.append(find_face(image, models, index=index, mask=opacity, pins=pins, progress=step))
        except AvatarTexError as error:
            if number == 0:
                raise
            raise AvatarTexError(f"In view {number}: {error}") from error
    return faces


def _report(head: Head, confidence: Tensor, stages: Stages) -> dict[str, Any]:
    covered = atlas(head.template, len(confidence)).covered
    weights = zip(head.template.expression_names, head.views[0].expression.tolist(), strict=True)
    return {
        "version": REPORT_VERSION,
        "stages": {name: round(seconds, 3) for name, seconds in stages.seconds.items()},
        "fit": {name: round(value, 4) for name, value in head.report.items()},
        "seen": round(float(confidence[covered].mean()), 4),
        "expression": {name: round(weight, 3) for name, weight in weights},
        "views": len(head.views),
        "pins": sum(len(view.face.pins) for view in head.views),
        "template": head.template.name,
    }
