"""StyleGAN W-Optimize."""

import torch
from comfy import model_management
from comfy_api.latest import io
from torch import Tensor

from ..core.head import Head
from ..core.networks.perceptual import Vgg
from ..core.networks.stylegan.generator import Generator
from ..core.pipeline.options import Options
from ..core.progress import share
from ..core.texture.optimize import optimize_texture
from ..core.texture.schedules import SCHEDULES
from .batches import masked_textures
from .loaders import StyleGanType, VggType
from .sockets import (
    HeadType,
    device,
    output,
    progress_bar,
    schema,
    seed_input,
    to_device,
    views_of,
)

_BYTES_A_TEXEL = 6000  # a rough bound on what the backward pass holds, by the generator's size


class StyleGanWOptimize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "StyleGAN W-Optimize",
            "Replaces a texture by the StyleGAN's nearest one, then corrects that against the portrait.",
            inputs=[
                HeadType.Input("head", tooltip="The fitted head, with the portrait's camera and expression."),
                io.Image.Input(
                    "texture", tooltip="The whole texture to start from, usually from Poisson Fuse."
                ),
                io.Image.Input(
                    "projected",
                    tooltip="The portrait to match: from Delight if you use it, else from UV Project.",
                ),
                io.Mask.Input("confidence", tooltip="From UV Project: how much each texel of it counts."),
                StyleGanType.Input("stylegan", tooltip="From Load StyleGAN, in the layout of the head."),
                VggType.Input("vgg", tooltip="From Load VGG."),
                io.Combo.Input(
                    "schedule",
                    list(SCHEDULES),
                    default=Options.schedule,
                    tooltip="fast fits closer in far less time. paper takes the paper's 700 steps.",
                ),
                seed_input("Chooses the code that the paper's schedule starts from."),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="White where `texture` is worth matching. The StyleGAN invents the black parts.",
                ),
            ],
            outputs=[
                io.Image.Output("texture", tooltip="After the correction."),
                io.Image.Output("inverted", tooltip="Before the correction."),
            ],
        )

    @classmethod
    def execute(
        cls,
        head: Head,
        texture: Tensor,
        projected: Tensor,
        confidence: Tensor,
        stylegan: Generator,
        vgg: Vgg,
        schedule: str,
        seed: int,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        model_management.free_memory(stylegan.size**2 * _BYTES_A_TEXEL, device())
        head, views, bar, results = to_device(head), views_of(projected, confidence), progress_bar(), []
        for number, (start, weight) in enumerate(masked_textures(texture, mask)):
            progress = share(bar, number / len(texture), (number + 1) / len(texture))
            inputs = head, start, *views, stylegan, vgg
            results.append(optimize_texture(*inputs, SCHEDULES[schedule], weight, seed, progress))
        return output(torch.stack([r.texture for r in results]), torch.stack([r.inverted for r in results]))


NODES = [StyleGanWOptimize]
