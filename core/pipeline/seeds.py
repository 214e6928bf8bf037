"""Whole textures for the TexHub LoRA's seed set, from each kind of source."""

from pathlib import Path

from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..face.models import load_face_models
from ..formats.images import load_image
from ..formats.meshes import load_mesh
from ..geometry.mesh_fit import fit_mesh
from ..pixels import resize
from ..texture.atlas import atlas
from ..texture.layout import check_layout
from . import learned, texture
from .options import Options
from .run import run
from .stages import Stages, choose_device
from .templates import choose_template


def from_texture(path: Path, options: Options) -> Tensor:
    """Each of these gives [size,size,3], in the layout of the options' template."""
    image = load_image(path)
    if image.shape[0] != image.shape[1]:
        raise AvatarTexError("It is not square, so it is no UV texture. Give portraits with --portraits.")
    return resize(image, (options.size, options.size))


def from_stylegan(name: str, number: int, options: Options) -> Tensor:
    generator = learned.stylegan(name, options.models).to(choose_device(options.device))
    check_layout(generator.layout, choose_template(options.template, options.models), "StyleGAN")
    return resize(generator.sample(number), (options.size, options.size))


def from_portrait(path: Path, options: Options) -> Tensor:
    result = run([path], options)
    return atlas(result.head.template, options.size).pad(result.texture)


def from_head(path: Path, options: Options) -> Tensor:
    """Wraps the template round a textured mesh, and bakes its colours."""
    stages = Stages(texture.plan(options), choose_device(options.device))
    template = moved(choose_template(options.template, options.models), stages.device)
    head = fit_mesh(load_mesh(path), template, load_face_models(options.models, stages.device))[0]
    if not head.views:
        raise AvatarTexError("The mesh has no colours. Give one with a texture or vertex colours.")
    return atlas(head.template, options.size).pad(texture.paint(head, None, options, stages)[0])
