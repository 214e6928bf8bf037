"""From a picture to a `Face`."""

from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..errors import AvatarTexError
from ..pixels import pixel_centres, sample, smoothstep
from ..progress import Progress, silent
from . import numbering
from .crop import Square, cut, shrink
from .detect import detect
from .face import Face
from .interpreter import run_graph
from .landmarks import face_square, read_landmarks, settle
from .models import FaceModels, load_face_models

__all__ = ["FaceModels", "find_face", "find_landmarks", "load_face_models"]


def find_landmarks(
    image: Tensor, models: FaceModels, *, index: int = 0, near: Tensor | None = None
) -> Tensor:
    """MediaPipe's landmarks in `image` [H,W,3], as [478,3]: x, y and depth in pixels.

    `near` [478,2] says roughly where they are, and saves the search.
    """
    if near is not None:
        squares = [face_square(near)]
    else:
        height, width = image.shape[:2]
        found = detect(image, [Square(width / 2, height / 2, max(height, width))], models)
        squares = sorted((square.scaled(1.5) for _, square in found), key=lambda square: -square.side)
    faces = [face for face in read_landmarks(image, squares, models) if face.presence > 0] if squares else []
    if len(faces) <= index:
        raise AvatarTexError("No face was found in the picture. Use a portrait that shows the whole face.")
    return settle(image, faces[index], models, 2).points


def find_face(
    image: Tensor,
    models: FaceModels,
    *,
    index: int = 0,
    landmarks: Tensor | None = None,
    mask: Tensor | None = None,
    pins: Any = None,
    progress: Progress = silent,
) -> Face:
    """The `index`th largest face in `image` [H,W,3]."""
    points = find_landmarks(image, models, index=index, near=landmarks)
    height, width = image.shape[:2]
    head = face_square(points).scaled(1.7)
    reach = head.side / 2
    left, top = max(round(head.x - reach), 0), max(round(head.y - reach), 0)
    right, bottom = min(round(head.x + reach), width), min(round(head.y + reach), height)
    scale = min(512 / head.side, 1)
    size = round((bottom - top) * scale), round((right - left) * scale)
    colour = shrink(image[top:bottom, left:right], size).to(models.device)
    xy = pixel_centres(size, models.device) / scale + points.new_tensor([left, top])
    (person,) = run_graph(models.segmenter, cut(image, head, 256, models.device)[None]).values()
    person = smoothstep(0.3, 0.7, sample(person[0], head.from_image(xy))[..., 0])
    canvas = Image.new("L", size[::-1])
    outline = (points[numbering.OVAL, :2] - points.new_tensor([left, top])) * scale
    ImageDraw.Draw(canvas).polygon(outline.flatten().tolist(), fill=1)
    oval = torch.from_numpy(np.array(canvas)).to(models.device).float()
    person = person.maximum(oval)
    tone = colour[oval > 0].median(0).values
    skin = (smoothstep(0.35, 0.2, (colour - tone).norm(dim=-1)) * person).maximum(oval)
    hair = (person - skin) * (xy[..., 1] < points[numbering.NOSE_TIP, 1])
    masks = {"person": person, "skin": skin, "hair": hair}
    progress(1.0)
    return Face(
        image, points[:, :2], points[:, 2], torch.ones_like(points[:, 0]), (left, top, right, bottom), masks
    )
