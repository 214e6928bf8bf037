"""VGG networks on disk."""

from pathlib import Path

import torch

from ..networks.perceptual import Vgg
from .checkpoint import expecting, filled, read_tensors


def load_vgg(path: Path) -> Vgg:
    """Reads timm's or torchvision's VGG from safetensors, leaving its classifier on disk."""
    tensors = read_tensors(path, "features.")[0]
    with expecting(path, "a VGG network"):
        if tensors["features.0.weight"].shape[1] != 3:
            raise ValueError("it does not take colour images")
        shapes = {
            int(name.split(".")[1]): (t.shape[0], t.shape[1]) for name, t in tensors.items() if t.ndim == 4
        }
        return filled(lambda: Vgg(shapes), tensors).to(memory_format=torch.channels_last)
