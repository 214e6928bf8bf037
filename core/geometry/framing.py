"""How a portrait is framed for an image-to-3D model, and so where it lies on the mesh that comes out."""

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..face.crop import Square, cut
from ..face.face import Face
from ..pixels import pixel_centres


def subject_square(face: Face) -> Square:
    """The square that just holds the person, as far as the face's window shows them."""
    person = face.masks["person"]
    cells = (person > 0.25).nonzero().flip(1).float()
    if not len(cells):
        raise AvatarTexError("The portrait's mask is empty. Give Find Face a mask of the person, or none.")
    corner, far = cells.new_tensor(face.window).view(2, 2)
    step = (far - corner) / cells.new_tensor(person.shape[::-1])
    return Square.around(corner + torch.stack([cells.amin(0), cells.amax(0) + 1]) * step, 0, 1)


def cut_out(face: Face, size: int) -> tuple[Tensor, Tensor]:
    """The person on white [size,size,3], filling the picture with no margin, and their mask [size,size]."""
    square, device = subject_square(face), face.landmarks.device
    alpha = face.mask_at("person", square.to_image(pixel_centres((size, size), device) / size))
    return 1 + (cut(face.image, square, size, device) - 1) * alpha[..., None], alpha
