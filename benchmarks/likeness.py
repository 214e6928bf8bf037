"""How much of each portrait's detail its head keeps: python -m avatartex.benchmarks.likeness FOLDER

A head is drawn back into its portrait, with the light and the expression kept. This says nothing of
likeness from other sides, since a flat card would score as well.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from kornia.metrics import ssim
from PIL import Image, ImageDraw
from torch import Tensor

from ..core.asset.render import Light, render_asset
from ..core.errors import AvatarTexError
from ..core.face import numbering
from ..core.face.face import Face
from ..core.formats.pictures import list_images
from ..core.pipeline.run import reconstruct
from ..core.pixels import erode, pixel_centres


def facial_skin(face: Face) -> Tensor:
    """Skin within the face's outline, less eyes, mouth and 2% of the face's height at each edge: [H,W]."""
    size = (face.image.shape[0], face.image.shape[1])
    picture = Image.new("L", size[::-1])
    for ring in (numbering.OVAL, *numbering.EYE.values(), numbering.MOUTH):
        ImageDraw.Draw(picture).polygon(face.landmarks[ring].flatten().tolist(), int(ring is numbering.OVAL))
    inside = torch.tensor(np.array(picture)) * (face.mask_at("skin", pixel_centres(size)) > 0.5)
    height = float((face.landmarks[numbering.FOREHEAD] - face.landmarks[numbering.CHIN]).norm())
    return erode(inside.float(), max(round(0.02 * height), 1)) > 0


def score(path: Path) -> tuple[float, float]:
    """PSNR and SSIM. Off the skin both pictures are the portrait, so that SSIM compares only skin."""
    result = reconstruct(path, delight=0, expression="keep", device="cpu")
    view = result.head.views[0]
    drawn, portrait = render_asset(result.asset, view.camera, light=Light(0)), view.face.image
    skin = facial_skin(view.face) & (drawn[..., 3] > 0.99)
    ours = drawn[..., :3].where(skin[..., None], portrait)
    similarity = ssim(ours[None].movedim(-1, 1), portrait[None].movedim(-1, 1), 11)[0].mean(0)
    return float(-10 * (ours - portrait)[skin].square().mean().log10()), float(similarity[skin].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    scores = []
    for path in list_images(parser.parse_args().folder):
        try:
            scores.append(score(path))
        except AvatarTexError as error:
            print(f"{path.stem:36} {error}")
        else:
            print(f"{path.stem:36} {scores[-1][0]:5.1f} dB  SSIM {scores[-1][1]:.3f}")
    decibels, similarity = np.mean(scores, 0)
    print(f"mean of {len(scores)}: {decibels:.1f} dB, SSIM {similarity:.3f}")


if __name__ == "__main__":
    main()
