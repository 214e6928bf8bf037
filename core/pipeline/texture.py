"""From a fitted head to its whole texture."""

from torch import Tensor

from ..head import Head
from ..models import manifest, require_all
from ..texture.complete import complete
from ..texture.delight import delight
from ..texture.fuse import poisson_fuse
from ..texture.inpaint import inpaint
from ..texture.layout import check_layout
from ..texture.merge import merge_views
from ..texture.optimize import optimize_texture
from ..texture.project import project
from ..texture.schedules import SCHEDULES
from . import learned
from .options import Options
from .refine import RemoteRefiner
from .stages import Stages
from .templates import choose_template

_FUSE_BACK = "Poisson Fuse again"


def plan(options: Options) -> dict[str, float]:
    """The stages that `paint` will run, in rough seconds. Raises if a model is missing or unusable."""
    named = [options.inpainter, options.stylegan, options.stylegan and options.vgg]
    require_all([name for name in named if name and name in manifest()], options.models)
    lighting = {"Delight": 0.3} if options.delight else {}
    stages = {"UV Project": 0.4, **lighting, "TexHub Inpaint": 1.0, "Poisson Fuse": 0.4}
    template = choose_template(options.template, options.models)
    if options.inpainter:
        check_layout(learned.inpainter(options.inpainter, options.models).layout, template, "inpainter")
        stages["TexHub Inpaint"] = 5.0
    if options.stylegan:
        check_layout(learned.stylegan(options.stylegan, options.models).layout, template, "StyleGAN")
        learned.vgg(options.vgg, options.models)
        stages["StyleGAN W-Optimize"] = 10.0
    if options.refine:
        RemoteRefiner(options.server, options.refine_workflow)
        stages["FLUX SDEdit Refine"] = 20.0
    if options.fuse_back and (options.stylegan or options.refine):
        stages[_FUSE_BACK] = 0.4
    return stages


def paint(head: Head, exclude: Tensor | None, options: Options, stages: Stages) -> tuple[Tensor, Tensor]:
    """The texture [S,S,3], and how well the pictures showed each texel [S,S]."""
    textures, confidences = stages.run("UV Project", project, head, options.size, exclude)
    if options.delight:
        textures = stages.run("Delight", delight, head, textures, confidences, options.delight)
    seen, confidence = merge_views(textures, confidences)
    if options.inpainter:
        model = learned.inpainter(options.inpainter, options.models).to(stages.device)
        whole = stages.run(
            "TexHub Inpaint", inpaint, head.template, seen, confidence, model, seed=options.seed
        )
        model.cpu()  # FLUX may share this GPU
    else:
        whole = stages.run("TexHub Inpaint", complete, head, seen, confidence, options.seed)
    texture = stages.run("Poisson Fuse", poisson_fuse, seen, confidence, whole, head)

    if options.stylegan:
        networks = (
            learned.stylegan(options.stylegan, options.models),
            learned.vgg(options.vgg, options.models),
        )
        inputs = (head, texture, textures, confidences, *networks, SCHEDULES[options.schedule])
        texture = stages.run("StyleGAN W-Optimize", optimize_texture, *inputs, seed=options.seed).texture
    if options.refine:
        refiner = RemoteRefiner(options.server, options.refine_workflow)
        texture = stages.run("FLUX SDEdit Refine", refiner, head.template, texture, confidence, options.seed)
    if options.fuse_back and (options.stylegan or options.refine):
        texture = stages.run(_FUSE_BACK, poisson_fuse, seen, confidence, texture, head)
    return texture, confidence
