"""The small networks that find a face."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file

from ..formats.files import file_digest
from ..formats.tflite import Graph
from ..models import CONFIG, MissingModelError, command_line, manifest, require, require_all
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
    """Reads the models from `folder` onto `device`. The last set stays in memory."""
    return _load(Path(folder), torch.device(device))


@lru_cache(maxsize=1)
@torch.inference_mode(False)  # the kept weights also serve callers outside that mode
def _load(folder: Path, device: torch.device) -> FaceModels:
    require_all([*_GRAPHS, "dinov2"], folder)
    detector, landmarker, segmenter = (load_graph(_intact(name, folder), device) for name in _GRAPHS)
    backbone = load_dinov2(require("dinov2", folder), device)
    with torch.device("meta"):  # random starting weights would draw on the global seed
        parser = Parser()
    parser.load_state_dict(load_file(PARSER_FILE), assign=True)
    parser.float().to(device).eval().requires_grad_(False)
    return FaceModels(detector, landmarker, segmenter, backbone, parser, device)


def _intact(name: str, folder: Path) -> Path:
    """The interpreter knows only these very graphs, and one wrong weight would go unnoticed."""
    path, model = require(name, folder), manifest()[name]
    if file_digest(path) != model.sha256:
        raise MissingModelError(
            f"{path} is damaged, or is not the {model.title}. Delete it and run: "
            + command_line("models", "get", name, "--models", str(folder))
        )
    return path
