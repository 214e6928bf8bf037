"""Scores Find Face on drawings that the parser was not trained on, beside MediaPipe alone.

python -m avatartex.tools.face.score
"""

import numpy as np
import torch
from PIL import Image

from ...core.face import numbering
from ...core.face.find import FaceModels, find_face, find_landmarks, load_face_models
from ...core.formats.images import load_image
from ...core.models import default_folder
from ...core.pixels import pixel_centres
from . import canvas as cv
from .drawings import draw_head

UNSEEN = 10**6  # training takes its seeds from 0 up
_COUNT = 30
_PARTS = {
    "lids": numbering.EYE["right"] + numbering.EYE["left"],
    "irises": [iris[0] for iris in numbering.IRIS.values()],
    "lips": numbering.LIPS,
    "nose": [numbering.NOSE_TIP],
    "jaw": numbering.OVAL[11:26],
}


def score_drawing(models: FaceModels, seed: int) -> dict[str, float]:
    """Each mask's intersection over union, and each part's error in percent of the span of the eyes."""
    backdrop = Image.new("RGB", (cv.SIDE, cv.SIDE), (150, 175, 200))
    canvas = draw_head(models.parser.mean_face.numpy(), backdrop, np.random.default_rng(UNSEEN + seed))
    image, truth = load_image(canvas.image), torch.from_numpy(canvas.points).float() * cv.SIDE
    face = find_face(image, models)
    left, top, right, bottom = face.window
    labels = torch.from_numpy(np.array(canvas.labels))[top:bottom, left:right]
    xy = pixel_centres((cv.SIDE, cv.SIDE))[top:bottom, left:right]
    scores = {}
    for name, wanted in {"person": labels > 0, "skin": labels == cv.SKIN, "hair": labels == cv.HAIR}.items():
        found = face.mask_at(name, xy) > 0.5
        if wanted.any():
            scores[name] = float((found & wanted).sum() / (found | wanted).sum())
    for source, points in {
        "": face.landmarks,
        "MediaPipe ": find_landmarks(image, models, near=truth),
    }.items():
        errors = (points[:, :2] - truth).norm(dim=1) / (truth[33] - truth[263]).norm() * 100
        scores |= {source + part: float(errors[numbers].mean()) for part, numbers in _PARTS.items()}
    return scores


def mean_scores(models: FaceModels, count: int) -> dict[str, float]:
    rows = [score_drawing(models, seed) for seed in range(count)]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


if __name__ == "__main__":
    for name, value in mean_scores(load_face_models(default_folder()), _COUNT).items():
        print(f"{name:18}{value:6.3f}")
