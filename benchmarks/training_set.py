"""A small training set from a few portraits: each reconstructed, then mirrored and recoloured.

It stands in for TexHub, so that the trainers can be tried on a CPU. Half of the copies keep the
portrait's light, so that a generator trained on them can paint light, as the authors' can.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from ..core.errors import AvatarTexError
from ..core.formats.images import save_image
from ..core.formats.pictures import list_images
from ..core.pipeline.run import reconstruct


def recoloured(texture: Tensor, random: torch.Generator) -> Tensor:
    brightness, saturation, gamma, *tint = torch.randn(6, generator=random)
    grey = texture.mean(-1, keepdim=True)
    texture = (grey + (texture - grey) * (0.25 * saturation).exp()).clamp(0, 1) ** (0.15 * gamma).exp()
    return texture * (0.12 * brightness + 0.06 * torch.stack(tint)).exp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portraits", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--copies", type=int, default=12, help="of each texture; the first is unchanged")
    parser.add_argument("--size", type=int, default=256)
    arguments = parser.parse_args()
    random = torch.Generator().manual_seed(0)
    for path in list_images(arguments.portraits):
        try:
            textures = [reconstruct(path, size=arguments.size, delight=n).texture for n in (0, 1)]
        except AvatarTexError as error:
            print(f"{path.name}: {error}")
            continue
        for copy in range(arguments.copies):
            texture = textures[copy // 2 % 2]
            varied = recoloured(texture, random) if copy else texture
            save_image(
                varied.flip(1) if copy % 2 else varied, arguments.output / f"{path.stem}_{copy:02}.png"
            )


if __name__ == "__main__":
    main()
