"""Redraws what the pack makes from its samples: the three views of `multi_photo`, and thumbnails."""

import torch
from torch import Tensor

from ..core.asset.asset import Asset
from ..core.asset.render import framing, on_background, render_asset
from ..core.formats.images import load_image, save_image
from ..core.models import PACK
from ..core.pipeline.run import reconstruct
from ..core.pixels import dilate, resize
from ..core.texhub.guide import draw_guide
from ..core.texture.atlas import atlas
from .comfy import MODELS
from .workflow import THUMBNAIL_SIZE

SAMPLES, WORKFLOWS = PACK / "samples", PACK / "workflows"
PORTRAITS = ("portrait", "cartoon", "painting", "turned")
VIEWS = {"front": (0, 640), "left": (35, 576), "right": (-35, 512)}  # yaw and size


def picture(asset: Asset, yaw: float, size: int) -> Tensor:
    return on_background(render_asset(asset, framing(asset, size, yaw)))


def thumbnail(sources: list[Tensor], asset: Asset) -> Tensor:
    """The head, with the pictures that it came from down its left."""
    size = THUMBNAIL_SIZE[0]
    result, side = picture(asset, -20, size).roll(size // 8, 1), size // max(len(sources), 3)
    for number, source in enumerate(sources):
        result[number * side : (number + 1) * side, :side] = resize(source, (side, side))
    return result


def grid(pictures: list[Tensor]) -> Tensor:
    """Four pictures, two by two."""
    cells = [resize(each, (THUMBNAIL_SIZE[0] // 2,) * 2) for each in pictures]
    return torch.cat([torch.cat(cells[:2], 1), torch.cat(cells[2:], 1)])


def main() -> None:
    portraits = [load_image(SAMPLES / f"avatartex_{name}.jpg") for name in PORTRAITS]
    results = [reconstruct(portrait, models=MODELS) for portrait in portraits]
    asset, template = results[0].asset, results[0].head.template
    save_image(thumbnail(portraits[:1], asset), WORKFLOWS / "quick.jpg")
    guide = draw_guide(template, 1024)
    for name, number in (("paper", 0), ("best", 2)):
        made = results[number]
        seen = made.texture * made.confidence[..., None]
        steps = [portraits[number], seen, dilate(guide[..., 0], 2)[..., None].expand(-1, -1, 3)]
        save_image(grid([*steps, picture(made.asset, -20, 256)]), WORKFLOWS / f"{name}.jpg")
    seeds = [atlas(template, len(result.texture)).pad(result.texture) for result in results]
    save_image(grid(seeds), WORKFLOWS / "texhub_train_lora.jpg")
    face = guide.maximum(seeds[2])[200:700, 262:762]
    save_image(resize(face, THUMBNAIL_SIZE), WORKFLOWS / "texhub_generate.jpg")
    views = [picture(asset, *view) for view in VIEWS.values()]
    for name, view in zip(VIEWS, views, strict=True):
        save_image(view, SAMPLES / f"avatartex_view_{name}.jpg")
    merged = reconstruct(views[0], views=views[1:], models=MODELS).asset
    save_image(thumbnail(views, merged), WORKFLOWS / "multi_photo.jpg")


if __name__ == "__main__":
    main()
