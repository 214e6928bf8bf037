"""How much of a picture's light is left in its texture, with and without the StyleGAN.

Evenly lit textures are put on the template, photographed under a side lamp and reconstructed. The figure
is the slope of the result's brightness error against the picture's, over what was seen: 1 if all the light
stayed, 0 if none did. The run fails if the StyleGAN brings back over a tenth of what Delight removed.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from ..core.asset.assemble import assemble
from ..core.asset.render import Light, framing, on_background, render_asset
from ..core.formats.images import load_image, save_image
from ..core.formats.pictures import list_images
from ..core.formats.template import builtin_template
from ..core.head import Head
from ..core.pipeline.run import reconstruct
from ..core.pixels import resize
from ..core.texture.inpaint import SEEN
from ..core.texture.project import project

LAMPS = (Light(0.8, 55, 25), Light(0.8, -55, 10))
PICTURE_SIZE, SIZE = 512, 256
ALLOWED = 0.1


def light_left(texture: Tensor, lit: Tensor, unlit: Tensor, seen: Tensor) -> float:
    """All are [S,S,3], and `seen` is [S,S]."""
    error, shading = (
        (x[seen].mean(-1) + 0.02).log() - (unlit[seen].mean(-1) + 0.02).log() for x in (texture, lit)
    )
    covariance = torch.stack([error, shading]).cov()
    return float(covariance[0, 1] / covariance[1, 1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("textures", "stylegan", "vgg"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sheet", type=Path, help="a picture: the portrait, then each texture")
    arguments = parser.parse_args()
    template, networks = builtin_template(), {"stylegan": arguments.stylegan, "vgg": arguments.vgg}
    ways = {
        "StyleGAN, no Delight": networks | {"delight": 0, "fuse_back": False},
        "Delight alone": {},
        "Delight, StyleGAN": networks | {"fuse_back": False},
        "Delight, StyleGAN, fused back": networks,
    }
    left: dict[str, list[float]] = {name: [] for name in ways}
    strips = []
    for path in list_images(arguments.textures):
        asset = assemble(Head(template, template.vertices), resize(load_image(path), (PICTURE_SIZE,) * 2))
        for lamp in LAMPS:
            picture, even = (
                on_background(render_asset(asset, framing(asset, PICTURE_SIZE), light=light), "#5a8cb4")
                for light in (lamp, Light(0))
            )
            results = {name: reconstruct(picture, size=SIZE, **options) for name, options in ways.items()}
            # The even picture goes through the lit one's fit, so that the two differ in light alone.
            head = results["Delight alone"].head
            view = replace(head.views[0], face=replace(head.views[0].face, image=even))
            (lit, confidence), (unlit, _) = (project(h, SIZE) for h in (head, replace(head, views=(view,))))
            for name, result in results.items():
                left[name].append(light_left(result.texture, lit[0], unlit[0], confidence[0] >= SEEN))
            strips.append(
                torch.cat([resize(picture, (SIZE, SIZE)), *(r.texture for r in results.values())], 1)
            )
    for name, values in left.items():
        print(f"{name}: {fmean(values):.2f} of the light is left, over {len(values)} pictures")
    if arguments.sheet:
        save_image(torch.cat(strips), arguments.sheet)
    kept, delit, *optimized = map(fmean, left.values())
    return int(max(optimized) - delit > ALLOWED * (kept - delit))


if __name__ == "__main__":
    raise SystemExit(main())
