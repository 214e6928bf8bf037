"""The small networks that find a face."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from ..formats.tflite import Graph
from ..models import CONFIG, require, require_all
from .dinov2 import Weights, load_dinov2
from .interpreter import load_graph
from .parser import Parser

PARSER_FILE = CONFIG / "face_parser.safetensors"
_GRAPHS = ["face_detector", "face_landmarks", "person_mask"]


@dataclass(frozen=True, eq=False)
class FaceModels:
    detector: Graph
    landmarker: Graph
    segmenter: Graph
    backbone: Weights
    parser: Parser
    device: torch.device


def load_face_models(folder: Path | str, device: torch.device | str = "cpu") -> FaceModels:
    """Reads the models from `folder` onto `device`."""
    folder = Path(folder)
    require_all([*_GRAPHS, "dinov2"], folder)
    detector, landmarker, segmenter = (load_graph(require(name, folder), device) for name in _GRAPHS)
    backbone = load_dinov2(require("dinov2", folder), device)
    with torch.device("meta"):  # random starting weights would draw on the global seed
        parser = Parser()
    parser.load_state_dict(load_file(PARSER_FILE), assign=True)
    parser.float().to(device).eval().requires_grad_(False)
    return FaceModels(detector, landmarker, segmenter, backbone, parser, torch.device(device))
