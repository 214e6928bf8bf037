"""Searches a picture for faces with MediaPipe's short-range detector."""

import math

import torch
from torch import Tensor

from ..pixels import pixel_centres
from .crop import Square, cut
from .interpreter import run_graph
from .models import FaceModels

SIZE = 128
_MIN_SCORE = 0.4


def detect(image: Tensor, tiles: list[Square], models: FaceModels) -> list[tuple[float, Square]]:
    """A score and a level square for each face in `tiles` of `image` [H,W,3], best first."""
    crops = torch.stack([cut(image, tile, SIZE, models.device, outside=0) for tile in tiles])
    outputs = run_graph(models.detector, crops * 2 - 1)
    anchors = torch.cat(
        [pixel_centres((n, n)).flatten(0, 1).repeat_interleave(k, 0) / n for n, k in ((16, 2), (8, 6))]
    )
    found = []
    for tile, boxes, scores in zip(
        tiles,
        outputs["regressors"].cpu() / SIZE,
        outputs["classificators"][..., 0].sigmoid().cpu(),
        strict=True,
    ):
        kept = scores > _MIN_SCORE
        points = boxes[kept].unflatten(1, (8, 2))  # centre, size, the two eyes, then nose, mouth and ears
        points = torch.cat([points[:, [0, 2, 3]] + anchors[kept, None], points[:, 1:2]], 1)
        found += _blend(points, scores[kept], tile)
    return sorted(found, key=lambda face: -face[0])


def _blend(points: Tensor, scores: Tensor, tile: Square) -> list[tuple[float, Square]]:
    """Averages the boxes [N,4,2] (centre, eye, eye, size) that see the same face."""
    found = []
    while len(scores):
        best = points[scores.argmax()]
        same = (points[:, 0] - best[0]).norm(dim=1) <= best[3].abs().max() / 2
        mean = (points[same] * scores[same, None, None]).sum(0) / scores[same].sum()
        centre, right, left = tile.to_image(mean[:3])
        angle = math.atan2(float(left[1] - right[1]), float(left[0] - right[0]))
        side = float(mean[3].abs().max()) * tile.side
        found.append((float(scores.max()), Square(float(centre[0]), float(centre[1]), side, angle)))
        points, scores = points[~same], scores[~same]
    return found
