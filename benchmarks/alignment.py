"""How well TexHub Save's score tells aligned textures from shifted and warped copies of them.

python -m avatartex.benchmarks.alignment TEXTURE...
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from ..core.face.models import load_face_models
from ..core.formats.images import load_image
from ..core.formats.template import builtin_template
from ..core.models import default_folder
from ..core.pixels import pixel_centres, resize, sample
from ..core.texhub.checks import MIN_SCORE, judge
from ..core.texhub.guide import landmark_uvs

SIZE = 256
MOUTH, EYE = 13, 386  # landmarks


def faults() -> Iterator[tuple[str, list[Tensor]]]:
    """Each fault, in px at 1024, as grids [S,S,2] to sample a texture by."""
    uv, places = pixel_centres((SIZE, SIZE)) / SIZE, landmark_uvs(builtin_template())
    ways = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]]) / 1024
    centre = places[:468].nanmean(0)
    yield "as it is", [uv]
    for pixels in (4, 16, 24, 48):
        yield f"shifted {pixels} px", [uv + way * pixels for way in ways]
    yield "scaled by 20%", [centre + (uv - centre) * scale for scale in (0.8, 1.2)]
    for name, place in (("mouth", places[MOUTH]), ("one eye", places[EYE])):
        near = (-((uv - place) / 0.1).square().sum(-1, keepdim=True)).exp()
        yield f"{name} warped 40 px", [uv + near * way * 40 for way in ways]
    yield "upside down", [uv.flip(0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("textures", nargs="+", type=Path, help="aligned ones, in the built-in layout")
    textures = [resize(load_image(path), (SIZE, SIZE)) for path in parser.parse_args().textures]
    template, models = builtin_template(), load_face_models(default_folder())
    print("| Texture | Median score | Lowest | Highest | Kept |\n|---|---|---|---|---|")
    for name, grids in faults():
        copies = (sample(texture, grid) for texture in textures for grid in grids)
        scores = torch.tensor([judge(copy, template, models).score for copy in copies])
        figures = " | ".join(f"{figure:.2f}" for figure in (scores.median(), scores.min(), scores.max()))
        print(f"| {name} | {figures} | {int((scores >= MIN_SCORE).sum())} of {len(scores)} |")


if __name__ == "__main__":
    main()
