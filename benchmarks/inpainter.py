"""PSNR on the unseen texels of whole textures that were kept out of training.

Each texture is put on the template, photographed from three sides and projected back through the true
camera. The run fails unless the inpainter beats the mean training texture.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from ..core.asset.assemble import assemble
from ..core.asset.render import Light, framing, on_background, render_asset
from ..core.evaluation.metrics import psnr
from ..core.face.find import find_face
from ..core.face.models import FaceModels, load_face_models
from ..core.formats.images import save_image
from ..core.formats.inpainter import load_inpainter
from ..core.formats.template import builtin_template
from ..core.head import Head, View
from ..core.models import default_folder
from ..core.pixels import resize
from ..core.texhub.training.sources import TextureFolder
from ..core.texture.atlas import atlas
from ..core.texture.complete import complete
from ..core.texture.inpaint import STEPS, inpaint
from ..core.texture.project import project

YAWS = (-30, 0, 15)
PICTURE_SIZE = 512


def photographed(texture: Tensor, models: FaceModels) -> Iterator[Head]:
    template = builtin_template()
    asset = assemble(Head(template, template.vertices), texture)
    for yaw in YAWS:
        camera = framing(asset, PICTURE_SIZE, yaw)
        face = find_face(on_background(render_asset(asset, camera, light=Light(0)), "#5a8cb4"), models)
        view = View(face, camera, torch.zeros(len(template.expressions)), torch.zeros(2))
        yield Head(template, template.vertices, (view,))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inpainter", type=Path)
    parser.add_argument("training", type=Path, help="the textures that it learned from")
    parser.add_argument("held_out", type=Path)
    parser.add_argument("--sheet", type=Path, help="a picture: seen, each completion, truth")
    arguments = parser.parse_args()
    model, models = load_inpainter(arguments.inpainter), load_face_models(default_folder())
    size, template = model.size, builtin_template()
    training, held_out = (
        TextureFolder(path, model.layout) for path in (arguments.training, arguments.held_out)
    )
    mean = torch.stack([training.read([index], size)[0] for index in range(len(training))]).mean(0)
    scores: dict[str, list[float]] = {}
    strips = []
    for index in range(len(held_out)):
        texture = held_out.read([index], PICTURE_SIZE)[0]
        truth = resize(texture, (size, size))
        for head in photographed(texture, models):
            confidence = project(head, size)[1][0]
            partial, unseen = (
                truth * (confidence[..., None] > 0),
                atlas(template, size).covered & (confidence == 0),
            )
            made = {
                "mean texture": mean,
                "no model": complete(head, partial, confidence),
                "inpainter, 1 step": inpaint(template, partial, confidence, model, 1),
                "inpainter": inpaint(template, partial, confidence, model, STEPS),
            }
            for name, whole in made.items():
                scores.setdefault(name, []).append(psnr(whole, truth, unseen))
        strips.append(torch.cat([partial, *made.values(), truth], 1))
    for name, values in scores.items():
        print(f"{name}: {fmean(values):.2f} dB over {len(values)} pictures")
    if arguments.sheet:
        save_image(torch.cat(strips), arguments.sheet)
    return int(fmean(scores["inpainter"]) <= fmean(scores["mean texture"]))


if __name__ == "__main__":
    raise SystemExit(main())
