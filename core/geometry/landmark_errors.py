"""How the landmark detector errs, measured on renders by tools/template/measure_errors.py.

Its points drift as the head turns, and neighbours err together. A fit that took them as 468
independent measurements would bend the head and the lens to match.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..render.camera import Camera

PATH = Path(__file__).parents[2] / "models_config" / "landmark_errors.npz"
PATTERNS = 42  # the last two are an offset and a gain of the depths, which have neither origin nor scale
_WIDEST_TURN = 0.85  # the sine of the widest turn that was measured


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    """In metres along the picture's x, y and depth."""

    bias: Tensor  # [468,3] what to expect at this turn
    patterns: Tensor  # [K,468,3] of one standard deviation each
    noise: Tensor  # [468,3] the standard deviation of the rest


def landmark_errors(camera: Camera, middle: Tensor) -> LandmarkErrors:
    """For a face round `middle` [3] as `camera` sees it."""
    bias, patterns, noise = _measured()
    turn, roll = camera_frame(camera, middle)
    doubt = 1 + turn[0].square()
    return LandmarkErrors(
        torch.tensordot(turn_terms(turn), bias, 1) @ roll, patterns @ roll * doubt, noise * doubt
    )


def camera_frame(camera: Camera, middle: Tensor) -> tuple[Tensor, Tensor]:
    """The sines [2] of the camera's yaw and pitch, and the rotation [3,3] that undoes its roll."""
    centre, above = camera.project(torch.stack([middle, middle + torch.tensor([0, 0.01, 0])]))[:, :2]
    x, y = torch.nn.functional.normalize(centre - above, dim=0).tolist()
    return camera.towards(middle)[:2], torch.tensor([[y, -x, 0], [x, y, 0], [0, 0, 1]])


def turn_terms(turn: Tensor) -> Tensor:
    """The terms [8] of which the bias is a weighted sum."""
    yaw, pitch = turn[0].clamp(-_WIDEST_TURN, _WIDEST_TURN), turn[1].clamp(-0.4, 0.4)
    return torch.stack([torch.ones(()), yaw, pitch, yaw * pitch, pitch**2, yaw**2, yaw**3, yaw**4])


@cache
def _measured() -> tuple[Tensor, ...]:
    with np.load(PATH) as millimetres:
        return tuple(
            torch.from_numpy(millimetres[name]).float() / 1000 for name in ("bias", "patterns", "noise")
        )
