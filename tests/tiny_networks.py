"""The texture stages' networks with random weights, small enough for tests."""

from contextlib import contextmanager

import torch
from safetensors.torch import save_file

from avatartex.core.networks.stylegan.generator import Generator
from avatartex.core.networks.stylegan.layers import Mapping
from avatartex.core.networks.stylegan.stylegan2 import Synthesis2

LAYOUT = "hifi3d++"
# Changes to the `small` presets that make a step take a fraction of a second.
TINY_STYLEGAN = {
    "size": 64,
    "batch": 4,
    "micro_batch": 2,
    "code_width": 16,
    "channel_base": 256,
    "channel_max": 16,
}
TINY_INPAINTER = {
    "size": 64,
    "batch": 2,
    "micro_batch": 1,
    "widths": [32],
    "attention": [False],
    "context": 8,
}
VGG19_LAYERS = (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34)


@contextmanager
def seeded(seed):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def tiny_stylegan(seed=0, layout=LAYOUT):
    """64 px."""
    with seeded(seed):
        generator = Generator(Mapping([16] * 3), Synthesis2(16, [16, 16, 16, 8, 4]), layout)
    generator.requires_grad_(False)
    for block in generator.synthesis.blocks:
        block.torgb.weight.mul_(0.15)  # keeps the textures within 0..1
    return generator


def write_tiny_vgg(path, seed=0):
    """VGG-19's layers, 8 channels wide, under torchvision's names."""
    random, tensors = torch.Generator().manual_seed(seed), {}
    for number in VGG19_LAYERS:
        inputs = 8 if number else 3
        weight = torch.randn(8, inputs, 3, 3, generator=random) * (2 / 9 / inputs) ** 0.5
        tensors |= {f"features.{number}.weight": weight, f"features.{number}.bias": torch.full((8,), 0.1)}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path)
    return path


def tiny_vae(seed=0):
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    with seeded(seed):
        return AutoencoderKL(**blocks, block_out_channels=(32,) * 4).requires_grad_(False)


def write_tiny_vae(path):
    """A stand-in for `sd-vae-ft-mse`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tiny_vae().state_dict(), path)
    return path


def tiny_inpainter(seed=0, layout=LAYOUT):
    """64 px."""
    from avatartex.core.networks.inpainter import Inpainter, UnetShape

    with seeded(seed):
        unet = UnetShape([32, 32], [True, False], layers=1, context=8).build()
    return Inpainter(unet, tiny_vae(), 64, layout).requires_grad_(False)
