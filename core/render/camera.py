"""A camera over a whole picture."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Camera:
    """Looks down its own -Z with +Y up, as in glTF, through the middle of the picture."""

    rotation: Tensor  # [3,3], world to camera
    translation: Tensor  # [3], added after the rotation
    half_height: float  # tan(vertical field of view / 2), or metres when orthographic
    size: tuple[int, int]  # (height, width) in pixels
    perspective: bool = True

    @classmethod
    def orbit(
        cls,
        centre: Tensor,
        half_extent: float,
        size: tuple[int, int],
        yaw: float = 0,
        pitch: float = 0,
        distance: float = 1,
        perspective: bool = True,
    ) -> "Camera":
        """Frames `half_extent` metres above and below `centre` [3].

        Degrees of `yaw` move the camera towards +X, the subject's left; `pitch` moves it up.
        """
        yaw, pitch = math.radians(yaw), math.radians(pitch)
        back = [math.sin(yaw) * math.cos(pitch), math.sin(pitch), math.cos(yaw) * math.cos(pitch)]
        up = [-math.sin(yaw) * math.sin(pitch), math.cos(pitch), -math.cos(yaw) * math.sin(pitch)]
        rotation = centre.new_tensor([[math.cos(yaw), 0, -math.sin(yaw)], up, back])
        translation = -rotation @ (centre + rotation[2] * distance)
        half_height = half_extent / distance if perspective else half_extent
        return cls(rotation, translation, half_height, size, perspective)

    @property
    def position(self) -> Tensor:
        return -self.translation @ self.rotation

    @property
    def focal(self) -> float:
        """The focal length in pixels; pixels per metre when orthographic."""
        return self.size[0] / 2 / self.half_height

    def project(self, points: Tensor) -> Tensor:
        """World `points` [...,3] as (x, y) in pixels and depth in metres: [...,3]."""
        x, y, z = (points @ self.rotation.T + self.translation).unbind(-1)
        scale = self.focal / -z if self.perspective else self.focal
        return torch.stack([self.size[1] / 2 + x * scale, self.size[0] / 2 - y * scale, -z], -1)

    def towards(self, points: Tensor) -> Tensor:
        """Unit vectors from `points` [...,3] to the camera."""
        if self.perspective:
            return torch.nn.functional.normalize(self.position - points, dim=-1)
        return self.rotation[2].expand_as(points)
