"""Find Face."""

from typing import Any

import numpy as np
import torch
from comfy_api.latest import io
from torch import Tensor

from ..core.errors import AvatarTexError
from ..core.face.face import Face
from ..core.face.find import NoFaceError, find_face
from ..core.formats.images import load_image, on_white
from ..core.formats.pins import parse_pins
from ..core.limits import MAX_VIEWS
from ..core.pipeline.options import MAX_FACE, Options
from ..core.pixels import resize
from ..core.progress import share
from . import pin_editor
from .sockets import FacesType, check_not_empty, face_models, mask_for, output, progress_bar, schema

MASKS = {
    "skin": "Bare skin of face, ears and neck, with brows, lips and beard.",
    "hair": "The hair of the scalp.",
    "person": "Everything but the background.",
}


class FindFace(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Find Face",
            "Finds the landmarks of a face, and tells skin, hair and background apart.",
            inputs=[
                io.Image.Input("image", tooltip="A portrait, or a batch of pictures of one person."),
                io.Int.Input(
                    "face",
                    default=Options.face,
                    min=0,
                    max=MAX_FACE,
                    tooltip="Which face to take: 0 is the largest, 1 the next.",
                ),
                io.String.Input(
                    "pins",
                    default="",
                    optional=True,
                    extra_dict={"widgetType": pin_editor.WIDGET},
                    tooltip="Run once, then drag any point that is out of place. Pins apply only to the "
                    "picture that they were placed on.",
                ),
                io.Mask.Input(
                    "transparency",
                    optional=True,
                    tooltip="Load Image's mask: 1 where a cut-out is transparent. Ignored when it is empty.",
                ),
                *(
                    io.Mask.Input(name, optional=True, tooltip=f"Your own mask, in place of ours. {meaning}")
                    for name, meaning in MASKS.items()
                ),
                io.Custom("FACE_LANDMARKS").Input(
                    "landmarks",
                    optional=True,
                    tooltip="From ComfyUI's MediaPipe nodes, in place of the search for a face.",
                ),
            ],
            outputs=[
                FacesType.Output("face", tooltip="For Fit Portrait or NICP Fit."),
                *(io.Mask.Output(name, tooltip=tooltip) for name, tooltip in MASKS.items()),
            ],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,  # so that it can run alone, to place pins
        )

    @classmethod
    def execute(
        cls,
        image: Tensor,
        face: int,
        pins: str = "",
        transparency: Tensor | None = None,
        landmarks: dict[str, Any] | None = None,
        **masks: Tensor,
    ) -> io.NodeOutput:
        check_not_empty(image)
        if len(image) > MAX_VIEWS:
            raise AvatarTexError(
                f"A batch is one person, in at most {MAX_VIEWS} pictures, but this has {len(image)}. "
                "Pass different people as a list, or use `avatartex queue`."
            )
        models = face_models()
        placed, progress = parse_pins(pins), progress_bar()
        faces: list[Face] = []
        shown, missed = [], []
        for number in range(len(image)):
            picture, opacity = _cut_out(load_image(image[number]), mask_for(transparency, number, len(image)))
            own = {name: mask_for(masks.get(name), number, len(image)) for name in MASKS}
            try:
                found = find_face(
                    picture,
                    models,
                    index=face,
                    landmarks=_host_landmarks(landmarks, number, face, picture),
                    mask=opacity if own["person"] is None else own["person"],
                    skin=own["skin"],
                    hair=own["hair"],
                    pins=placed,
                    progress=share(progress, number / len(image), (number + 1) / len(image)),
                )
                faces.append(found)
                shown.append(pin_editor.describe(picture, found, placed))
            except NoFaceError as error:
                missed.append(f"In picture {number + 1}: {error}" if len(image) > 1 else str(error))
                shown.append(pin_editor.describe(picture, None, placed))
        if missed:
            pin_editor.send(cls.hidden.unique_id, shown)
            raise AvatarTexError(missed[0])
        return output(tuple(faces), *(_whole(faces, name) for name in MASKS), ui={pin_editor.KEY: shown})


def _cut_out(picture: Tensor, transparency: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """As `load_cutout` gives a file, so that nodes and the command line see the same pixels."""
    if transparency is None or not transparency.any():
        return picture, None
    opacity = 1 - resize(transparency[..., None].to(picture), (picture.shape[0], picture.shape[1]))[..., 0]
    return on_white(picture, opacity), opacity


def _host_landmarks(found: dict[str, Any] | None, number: int, index: int, picture: Tensor) -> Tensor | None:
    """[478,2] of the `index`th largest face in a frame, in pixels of `picture`."""
    if found is None:
        return None
    frame = found["frames"][number] if number < len(found["frames"]) else []
    faces = [torch.as_tensor(np.asarray(face["landmarks_xy"], np.float32)) for face in frame]
    if index >= len(faces):
        raise AvatarTexError(
            f"The connected landmarks hold {len(faces)} faces for picture {number + 1}, so there is no face "
            f"{index}. Disconnect them to let Find Face search."
        )
    height, width = found["image_size"]
    points = sorted(faces, key=lambda points: -float(points.std(0).prod()))[index]
    return points * torch.tensor([picture.shape[1] / width, picture.shape[0] / height])


def _whole(faces: list[Face], name: str) -> Tensor:
    """A mask of each face over its whole picture: [B,H,W]."""
    # numpy's zeros take no memory until they are written, which matters round a small face in a huge picture.
    masks = torch.from_numpy(np.zeros((len(faces), *faces[0].image.shape[:2]), np.float32))
    for mask, face in zip(masks, faces, strict=True):
        left, top, right, bottom = face.window
        mask[top:bottom, left:right] = resize(face.masks[name][..., None], (bottom - top, right - left))[
            ..., 0
        ]
    return masks


NODES = [FindFace]
