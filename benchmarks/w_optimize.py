"""How soon the `fast` schedule reaches the final loss of the `paper` schedule, on a trained generator.

Both are timed whole, in CPU seconds, and judged by one loss in float32: pixel, VGG and latent terms.
The run fails unless `fast` ends lower on every portrait, in a tenth of the time.
"""

import argparse
import time
from pathlib import Path

import torch

from ..core.formats.pictures import list_images
from ..core.formats.stylegan import load_stylegan
from ..core.formats.vgg import load_vgg
from ..core.pipeline.run import reconstruct
from ..core.texture.losses import PortraitLoss
from ..core.texture.optimize import optimize_texture
from ..core.texture.project import project
from ..core.texture.schedules import SCHEDULES

TARGET = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("portraits", "stylegan", "vgg"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    generator, vgg = load_stylegan(arguments.stylegan), load_vgg(arguments.vgg)
    met: list[bool] = []
    print(f"{generator.size} px generator, {vgg.name}")
    for path in list_images(arguments.portraits):
        quick = reconstruct(path, size=generator.size, delight=0)
        seen = project(quick.head, generator.size)
        judge, inputs = (
            PortraitLoss(quick.head, *seen, vgg),
            (quick.head, quick.texture, *seen, generator, vgg),
        )
        if not met:
            optimize_texture(*inputs)  # the first call imports torch's optimisers and builds its kernels
        seconds, loss = {}, {}
        for name in ("paper", "fast"):
            started = time.process_time()
            result = optimize_texture(*inputs, SCHEDULES[name])
            seconds[name], loss[name] = (
                time.process_time() - started,
                float(judge(result.texture)) + result.distance,
            )
        ratio = seconds["paper"] / seconds["fast"]
        met.append(loss["fast"] <= loss["paper"] and ratio >= TARGET)
        figures = ", ".join(f"{name} {loss[name]:.4f} in {seconds[name]:.2f} s" for name in seconds)
        print(f"{path.stem}: {figures}: {ratio:.1f} times sooner", flush=True)
    return 0 if met and all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
