"""Both trainers at their smallest. As a program: `KINDS FOLDER RUN STEPS [STEP_TO_DIE_AT]`."""

import os
import sys
from pathlib import Path

import torch

from avatartex.core.texhub.training.settings import InpainterSettings, StyleGanSettings
from avatartex.core.texhub.training.sources import TextureFolder
from avatartex.tests.tiny_networks import LAYOUT, TINY_INPAINTER, TINY_STYLEGAN


class HalfMasks:
    identity = "halves"

    def draw(self, size, random):
        left = torch.arange(size).expand(size, -1) < size // 2
        return left if torch.rand((), generator=random) < 0.5 else ~left


def train(kind, folder, run, steps, progress=lambda done: None, **changes):
    """`folder` holds `textures` and `vae.safetensors`."""
    source, changes = (
        TextureFolder(folder / "textures", LAYOUT),
        {"save_every": 2, "precision": "fp32"} | changes,
    )
    options = {"steps": steps, "cpu": True, "progress": lambda done, preview=None: progress(done)}
    if kind == "stylegan":
        from avatartex.core.texhub.training.stylegan import train_stylegan

        often = {"r1_every": 2, "path_every": 2, "augment_target": 0.01, "augment_thousand_images": 0.02}
        settings = StyleGanSettings.preset("small", **TINY_STYLEGAN | often | changes)
        return train_stylegan(source, run / kind, settings, **options)
    from avatartex.core.texhub.training.inpainter import train_inpainter

    settings = InpainterSettings.preset("small", **TINY_INPAINTER | changes)
    return train_inpainter(source, HalfMasks(), folder / "vae.safetensors", run / kind, settings, **options)


if __name__ == "__main__":
    kinds, folder, run, steps, *last = sys.argv[1:]
    for kind in kinds.split(","):

        def die(done):
            if last and done >= int(last[0]) / int(steps):
                os._exit(9)  # as sudden as a kill, on any system

        train(kind, Path(folder), Path(run), int(steps), die)
