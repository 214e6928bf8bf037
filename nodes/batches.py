"""A batch of whole textures, each with its own optional mask."""

from torch import Tensor

from .sockets import mask_batch, square_textures, views_of


def masked_textures(images: Tensor, masks: Tensor | None) -> list[tuple[Tensor, Tensor | None]]:
    """Each texture [S,S,3] with its mask [S,S], checked and on the device.

    Masks that are not one for each texture are taken as UV Project's, one for each view, and are joined.
    """
    if masks is None:
        return [(texture, None) for texture in square_textures(images)]
    masks = mask_batch(masks)
    return list(zip(*views_of(images, masks if len(masks) == len(images) else masks.amax(0)), strict=True))
