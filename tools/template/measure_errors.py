"""Measures how the detector errs, and writes models_config/landmark_errors.npz.

    python -m avatartex.tools.template.measure_errors MODELS_FOLDER TEXTURE...

It renders random heads in the given textures, whose true landmarks are known, and keeps the part of
the detector's error that follows the head's turn, the main patterns of the rest, and what is left.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.errors import AvatarTexError
from ...core.face import numbering
from ...core.face.find import find_landmarks, load_face_models
from ...core.face.models import FaceModels
from ...core.formats.images import load_image
from ...core.formats.template import builtin_template
from ...core.geometry.landmark_errors import PATH, PATTERNS, camera_frame, turn_terms
from ...core.geometry.template import Template
from .portraits import picture, portrait_camera

_PICTURES = 700
_PATTERNS = PATTERNS - 2


def one_error(
    template: Template, texture: Tensor, models: FaceModels, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The turn's terms [T] and the detector's error [468,3] in metres, on one random picture."""
    shape = torch.randn(len(template.identity), generator=random) * 1.1
    vertices = template.vertices + torch.tensordot(shape, template.identity, 1)
    yaw, pitch, *light = torch.randn(4, generator=random).clamp(-2, 2).tolist()
    camera = portrait_camera(template, yaw * 27, pitch * 11, 384)
    found = find_landmarks(picture(template, vertices, texture, camera, light), models)[: numbering.ON_SKIN]
    points = template.landmarks[: numbering.ON_SKIN].on(vertices)
    truth = camera.project(points)
    scale = camera.focal / truth[:, 2].mean()
    truth[:, 2] = (points - camera.position).norm(dim=1) * scale
    error = (found - truth) / scale
    error[:, 2] -= error[:, 2].mean()
    turn, roll = camera_frame(camera, points.mean(0))
    return turn_terms(turn), error @ roll.T


def summarise(terms: Tensor, errors: Tensor) -> dict[str, Tensor]:
    """From `terms` [N,T] and `errors` [N,468,3]."""
    flat = errors.flatten(1)
    weights = torch.ones(len(flat), 1)
    for _ in range(4):  # a detection that failed outright must not count
        bias = torch.linalg.lstsq(terms * weights, flat * weights, driver="gelsd").solution
        size = (flat - terms @ bias).norm(dim=1, keepdim=True)
        weights = (size.median() / size).clamp(max=1)
    rest = (flat - terms @ bias) * weights / len(flat) ** 0.5
    _, spreads, patterns = torch.linalg.svd(rest, full_matrices=False)
    patterns = spreads[:, None] * patterns
    return {
        "bias": bias.view(-1, numbering.ON_SKIN, 3),
        "patterns": patterns[:_PATTERNS].view(-1, numbering.ON_SKIN, 3),
        "noise": patterns[_PATTERNS:].norm(dim=0).view(-1, 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("textures", type=Path, nargs="+")
    arguments = parser.parse_args()
    textures, models = [load_image(path) for path in arguments.textures], load_face_models(arguments.models)
    template, random = builtin_template(), torch.Generator().manual_seed(0)
    samples = []
    for index in range(_PICTURES):
        with contextlib.suppress(AvatarTexError):  # no face was found
            samples.append(one_error(template, textures[index % len(textures)], models, random))
    summary = summarise(*map(torch.stack, zip(*samples, strict=True)))
    np.savez_compressed(
        PATH, allow_pickle=False, **{name: (each * 1000).half().numpy() for name, each in summary.items()}
    )


if __name__ == "__main__":
    main()
