"""Turns the rough polygons of `labels.json` into pixel labels, and measures the mean face.

The polygons are model-labelled. Each entry has the head's `square` (x, y, side and angle), whether
MediaPipe's `landmarks` can be trusted on it, and `layers` painted in order over the background: a
letter (skin, hair, rest, or x for unknown) and corners in percent of the square.
"""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from ...core.face import dinov2, numbering
from ...core.face.crop import Square, cut
from ...core.face.edges import snap_to_edges
from ...core.face.landmarks import HEAD_MARGIN, MARGIN, face_square, read_landmarks, settle
from ...core.face.models import FaceModels
from ...core.face.parser import CLASSES, OUTSIDE
from ...core.formats.images import load_image, to_pil
from ...core.pixels import blur, erode, resize
from . import canvas as cv

LABELS = json.loads(Path(__file__).with_name("labels.json").read_text())["pictures"]
_LETTERS = {"s": cv.SKIN, "h": cv.HAIR, "r": cv.REST, "x": cv.UNKNOWN}
_GRID = 36
_CPU = torch.device("cpu")


def labelled_photo(path: Path, models: FaceModels) -> tuple[cv.Canvas, Tensor | None]:
    """The labelled head, and MediaPipe's points [2,478,3] for it and for its mirror image."""
    entry, image = LABELS[path.name], load_image(path)
    square = Square(*entry["square"])
    crop = cut(image, square, cv.SIDE, _CPU, OUTSIDE)
    beyond = cut(torch.ones_like(image), square, cv.SIDE, _CPU, 0)[..., 0] < 0.5
    rough = Image.new("L", (cv.SIDE, cv.SIDE))
    for layer in entry["layers"]:
        letter, *corners = layer.split()
        outline = np.array([corner.split(",") for corner in corners], float) / 100
        rough.paste(_LETTERS[letter], mask=cv.area(outline))
    drawn = torch.from_numpy(np.array(rough)).long().masked_fill(beyond, cv.BEYOND)
    labels = _sharpen(drawn, crop, models.backbone)
    canvas = cv.Canvas(to_pil(crop), Image.fromarray(labels.byte().numpy()), stylized=entry["stylized"])
    if not entry["landmarks"]:
        return canvas, None
    start = Square(cv.SIDE / 2, cv.SIDE / 2, cv.SIDE * MARGIN / HEAD_MARGIN)
    points = settle(crop, read_landmarks(crop, [start], models)[0], models, 3).points
    face = face_square(points)
    (mirrored,) = read_landmarks(crop, [Square(face.x, face.y, face.side, face.angle, mirrored=True)], models)
    canvas.points = points[:, :2].numpy() / cv.SIDE
    return canvas, torch.stack([points, mirrored.points])


def _sharpen(drawn: Tensor, image: Tensor, backbone: dinov2.Weights) -> Tensor:
    """Trusts the inside of each polygon, and lets features and then colours decide near the borders."""
    shares = functional.one_hot(drawn, cv.BEYOND + 1)[..., : len(CLASSES)].float()
    features = dinov2.patch_features(backbone, resize(image, (_GRID * dinov2.PATCH,) * 2)[None])[0].flatten(
        0, 1
    )
    cells = resize(shares, (_GRID, _GRID)).flatten(0, 1)
    sure = cells.amax(1) > 0.9
    kernel = (-torch.cdist(features, features[sure]).square() / features.shape[1]).exp()
    fitted = kernel @ torch.linalg.solve(kernel[sure] + 0.3 * torch.eye(int(sure.sum())), cells[sure])
    logits = (
        6 * resize(fitted.view(_GRID, _GRID, -1), (cv.SIDE, cv.SIDE)) + 0.8 * (blur(shares, 9) + 0.003).log()
    )
    best, labels = snap_to_edges(logits.softmax(-1), image, 22, rounds=3).max(-1)
    near_unknown = erode((drawn != cv.UNKNOWN).float(), 2) < 1
    return labels.masked_fill((best < 0.7) | near_unknown, cv.UNKNOWN).masked_fill(
        drawn == cv.BEYOND, cv.BEYOND
    )


def mean_face(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The symmetric mean face [478,3] and each landmark's opposite [478], from `pairs` [N,2,478,3]."""
    mirror = torch.from_numpy(linear_sum_assignment(torch.cdist(pairs[:, 0], pairs[:, 1]).mean(0).numpy())[1])
    faces = pairs[:, 0] - pairs[:, 0, [33, 133, 263, 362]].mean(1, keepdim=True)
    across = faces[:, numbering.CHEEKS[1]] - faces[:, numbering.CHEEKS[0]]
    x = functional.normalize(across)
    z = functional.normalize(x.cross(faces[:, numbering.CHIN] - faces[:, numbering.FOREHEAD], dim=1))
    mean = (faces @ torch.stack([x, z.cross(x, dim=1), z], -1) / across.norm(dim=1)[:, None, None] * 2).mean(
        0
    )
    return (mean + mean[mirror] * torch.tensor([-1, 1, 1])) / 2, mirror
