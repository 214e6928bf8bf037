"""Redraws the README's pictures from the samples: python -m avatartex.tools.gallery"""

import torch
from torch import Tensor

from ..core.asset.asset import Asset
from ..core.asset.render import Light, on_background, render_asset
from ..core.formats.images import save_image
from ..core.models import PACK
from ..core.pipeline.result import Reconstruction
from ..core.pipeline.run import reconstruct
from ..core.pixels import resize
from ..core.render.camera import Camera
from .comfy import MODELS

_SIZE = 300
_GRIN = {"jawOpen": 0.25, "mouthSmileLeft": 0.7, "mouthSmileRight": 0.7, "eyeBlinkLeft": 1.0}


def _shot(asset: Asset, yaw: float, weights: dict[str, float] | None = None) -> Tensor:
    low, high = asset.vertices.aminmax(dim=0)
    camera = Camera.orbit((low + high) / 2, float(high[1] - low[1]) * 0.54, (_SIZE, _SIZE), yaw)
    return on_background(render_asset(asset, camera, weights, Light(0.4)))


def _row(result: Reconstruction) -> Tensor:
    face = result.head.views[0].face
    left, top, right, bottom = face.window
    side = min(right - left, bottom - top)
    left = (left + right - side) // 2
    portrait, texture = (
        resize(each, (_SIZE, _SIZE))
        for each in (face.image[top : top + side, left : left + side], result.texture)
    )
    shots = [_shot(result.asset, *pose) for pose in ((0,), (40,), (-125,), (-20, _GRIN))]
    return torch.cat([portrait, *shots, texture], 1)


def main() -> None:
    first, *others = (
        _row(reconstruct(PACK / "samples" / f"avatartex_{name}.jpg", models=MODELS))
        for name in ("cartoon", "portrait", "painting", "turned")
    )
    save_image(first, PACK / "docs" / "result.jpg")
    save_image(torch.cat(others), PACK / "docs" / "gallery.jpg")


if __name__ == "__main__":
    main()
