"""The small networks that find a face."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ..formats.tflite import Graph
from .interpreter import load_graph


@dataclass(frozen=True, eq=False)
class FaceModels:
    detector: Graph
    landmarker: Graph
    segmenter: Graph
    device: torch.device


def load_face_models(folder: Path | str, device: torch.device | str = "cpu") -> FaceModels:
    """Reads the models from `folder` onto `device`."""
    names = ("face_detection_short_range", "face_landmark_with_attention", "selfie_segmentation")
    detector, landmarker, segmenter = (load_graph(Path(folder, f"{name}.tflite"), device) for name in names)
    return FaceModels(detector, landmarker, segmenter, torch.device(device))
