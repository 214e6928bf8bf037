"""Redraws what the pack makes from its samples: the three views of `multi_photo`, and thumbnails."""

from torch import Tensor

from ..core.asset.asset import Asset
from ..core.asset.render import framing, on_background, render_asset
from ..core.formats.images import load_image, save_image
from ..core.models import PACK
from ..core.pipeline.run import reconstruct
from ..core.pixels import resize
from .comfy import MODELS
from .workflow import THUMBNAIL_SIZE

SAMPLES, WORKFLOWS = PACK / "samples", PACK / "workflows"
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


def main() -> None:
    portrait = load_image(SAMPLES / "avatartex_portrait.jpg")
    asset = reconstruct(portrait, models=MODELS).asset
    save_image(thumbnail([portrait], asset), WORKFLOWS / "quick.jpg")
    views = [picture(asset, *view) for view in VIEWS.values()]
    for name, view in zip(VIEWS, views, strict=True):
        save_image(view, SAMPLES / f"avatartex_view_{name}.jpg")
    merged = reconstruct(views[0], views=views[1:], models=MODELS).asset
    save_image(thumbnail(views, merged), WORKFLOWS / "multi_photo.jpg")


if __name__ == "__main__":
    main()
