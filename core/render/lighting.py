"""The light in one picture: a lamp, a weak fill and even light from all round."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import least_squares
from torch import Tensor

GAMMA = 2.2  # with a pure power, scaling the light scales the stored values too
_PENUMBRA = 0.1  # how softly the lamp's light ends, as a cosine: skin scatters, and normals are uncertain
_DARKEST = 0.03  # of the lamp's light
_ALBEDO_SPREAD = 0.06  # how much the log of plain skin's brightness varies without any light
_SAMPLES = 2500


@dataclass(frozen=True, eq=False)
class Lighting:
    """Light on skin of one colour, so its scale is that of the picture's linear values."""

    ambient: Tensor  # []
    lamp: Tensor  # [3] towards it, as long as it is strong
    fill: Tensor  # [3] the slope of the even light

    @classmethod
    def of(cls, values: Tensor) -> "Lighting":
        return cls(values[0].abs(), values[1:4], values[4:])

    def log_shading(self, normals: Tensor) -> Tensor:
        """The log of the brightness [...], as stored in sRGB, of skin with `normals` [...,3]."""
        power, facing = self.lamp.norm(), normals @ self.lamp
        direct = (facing + (facing.square() + (_PENUMBRA * power) ** 2).sqrt()) / 2
        even = (self.ambient + normals @ self.fill).maximum(0.5 * self.ambient)
        return (direct + even + _DARKEST * power + 1e-6).log() / GAMMA


def fit_lighting(normals: Tensor, log_brightness: Tensor, weight: Tensor) -> Lighting:
    """The light that best explains skin with `normals` [N,3], heedless of marks and cast shadows."""
    step = len(weight) // _SAMPLES + 1
    normals, seen, weight = (each[::step].cpu().double() for each in (normals, log_brightness, weight))
    level = (seen * weight).sum() / weight.sum()
    seen, root = seen - level, (weight / weight.sum()).sqrt()

    def residuals(values: np.ndarray) -> np.ndarray:
        lighting = Lighting.of(torch.from_numpy(values))
        error = (lighting.log_shading(normals) - seen) / _ALBEDO_SPREAD
        robust = error / (1 + error.square()) ** 0.3
        return torch.cat([robust * root, 0.5 * lighting.fill, 0.02 * lighting.lamp]).numpy()

    # A plane through the linear brightness points to the lamp.
    design = torch.nn.functional.pad(normals, (1, 0), value=1) * root[:, None]
    target = (seen.clamp(max=0.5) * GAMMA).exp() * root
    plane = torch.linalg.solve(design.T @ design + 1e-3 * torch.eye(4), design.T @ target).numpy()
    start = np.r_[max(plane[0], 0.2), plane[1:] + 1e-3, np.zeros(3)]
    found = torch.from_numpy(least_squares(residuals, start, method="lm", ftol=1e-3, max_nfev=160).x)
    return Lighting.of((found * (level * GAMMA).exp()).to(log_brightness))
