"""MediaPipe's 478 landmarks, from a rough square round the face."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from . import numbering
from .crop import Square, cut
from .interpreter import run_graph
from .models import FaceModels

_SIZE = 192
MARGIN = 1.5  # the framing that the network was trained on
HEAD_MARGIN = 2.2
_FRAMINGS = ((0.95, 0.04), (1.0, -0.04), (1.05, 0.0))  # zoom, and tilt in radians


@dataclass(frozen=True, eq=False)
class Landmarks:
    points: Tensor  # [478,3] x, y and depth in pixels of the whole picture
    presence: float  # the network's logit that this is a face


def face_square(points: Tensor) -> Square:
    """The level crop that the network expects round `points` [478,2+]."""
    across = points[numbering.UPPER_LID["left"][0]] - points[numbering.UPPER_LID["right"][0]]
    return Square.around(points[:, :2], math.atan2(float(across[1]), float(across[0])), MARGIN)


def read_landmarks(image: Tensor, squares: list[Square], models: FaceModels) -> list[Landmarks]:
    """One pass of the network over each square of `image` [H,W,3]."""
    graph = models.landmarker
    outputs = run_graph(graph, torch.stack([cut(image, square, _SIZE, models.device) for square in squares]))
    points = outputs["output_mesh_identity"].reshape(len(squares), -1, 3)
    points = torch.cat([points, torch.zeros_like(points[:, numbering.ON_SKIN - numbering.COUNT :])], 1)
    # The network looks again at the lips and at each eye. Its left is the picture's left.
    subsets = [op.options["subset_idxs"] for op in graph.operators if "subset_idxs" in op.options]
    parts = dict(zip(("lips", "left_eye", "right_eye"), subsets, strict=True))
    parts |= {"left_iris": numbering.IRIS["right"], "right_iris": numbering.IRIS["left"]}
    for name, numbers in parts.items():
        points[:, numbers, :2] = outputs[f"output_{name}"].reshape(len(squares), -1, 2)
    for side, iris in numbering.IRIS.items():
        points[:, iris, 2] = points[:, numbering.EYE[side], 2].mean(1, keepdim=True)
    return [
        Landmarks(torch.cat([square.to_image(found[:, :2]), found[:, 2:] * square.side], 1), presence)
        for square, found, presence in zip(
            squares, points / _SIZE, outputs["conv_faceflag"].flatten().tolist(), strict=True
        )
    ]


def settle(image: Tensor, landmarks: Landmarks, models: FaceModels, passes: int) -> Landmarks:
    """Crops again round the landmarks and reads them again, so that the first guess stops mattering."""
    for _ in range(passes):
        (landmarks,) = read_landmarks(image, [face_square(landmarks.points)], models)
    return landmarks


def steady_landmarks(image: Tensor, near: Tensor, models: FaceModels) -> Tensor:
    """The landmarks [478,3] of the face at `near` [478,2+], averaged over framings and mirror images."""
    (first,) = read_landmarks(image, [face_square(near)], models)
    square = face_square(first.points)
    squares = [
        replace(square.scaled(zoom), angle=square.angle + (-tilt if mirrored else tilt), mirrored=mirrored)
        for zoom, tilt in _FRAMINGS
        for mirrored in (False, True)
    ]
    found = torch.stack([one.points for one in read_landmarks(image, squares, models)])
    return (found[::2].mean(0) + found[1::2].mean(0)[models.parser.mirror]) / 2


def head_square(points: Tensor) -> Square:
    """The level square round the head, hair and neck of the face at `points` [478,2+]."""
    face = face_square(points)
    # In a turned head the skull lies behind the face, towards the ears.
    x, y = points[list(numbering.CHEEKS), :2].mean(0).tolist()
    return Square((face.x + x) / 2, (face.y * 2 + y) / 3, face.side / MARGIN * HEAD_MARGIN, face.angle)
