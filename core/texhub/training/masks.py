"""Visibility masks for the inpainter to learn under: what real portraits show of their fitted heads."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...devices import moved
from ...errors import AvatarTexError
from ...face.find import find_face
from ...face.models import FaceModels
from ...formats.images import load_image
from ...geometry.portrait_fit import fit_portrait
from ...geometry.template import Template
from ...pixels import resize
from ...texture.project import project
from .sources import files_identity

_KEPT_SIZE = 256
_THRESHOLDS = (0.2, 0.9)  # of confidence: each draw trusts a different share of the picture


class PortraitMasks:
    """Each portrait counts twice, as it is and mirrored. It is fitted when it is first drawn."""

    def __init__(self, portraits: Sequence[Path], template: Template, models: FaceModels) -> None:
        self.portraits, self.template, self.models = list(portraits), template, models
        self.identity = files_identity(self.portraits)
        self._confidences: dict[int, Tensor | None] = {}

    def draw(self, size: int, random: torch.Generator) -> Tensor:
        """Which texels [size,size] one picture shows."""
        threshold = float(torch.empty(()).uniform_(*_THRESHOLDS, generator=random))
        for pose in torch.randperm(2 * len(self.portraits), generator=random).tolist():
            if pose not in self._confidences:
                self._confidences[pose] = self._fit(self.portraits[pose // 2], mirrored=pose % 2 == 1)
            if (confidence := self._confidences[pose]) is not None:
                return resize(confidence[..., None] / 255, (size, size))[..., 0] >= threshold
        raise AvatarTexError("None of the portraits shows a face. Give --portraits a folder of portraits.")

    def _fit(self, path: Path, mirrored: bool) -> Tensor | None:
        try:
            image = load_image(path)
            face = find_face(image.flip(1) if mirrored else image, self.models)
            head = fit_portrait([face], moved(self.template, face.image.device))
            return (project(head, _KEPT_SIZE, None)[1][0] * 255).round().byte().cpu()
        except AvatarTexError as error:
            logging.getLogger(__name__).warning("%s gives no mask: %s", path.name, error)
            return None
