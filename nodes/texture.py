"""UV Project, Delight and Poisson Fuse."""

import torch
from comfy_api.latest import io
from torch import Tensor

from ..core.errors import AvatarTexError
from ..core.head import Head
from ..core.pipeline.options import Options
from ..core.progress import share
from ..core.texture.delight import delight
from ..core.texture.fuse import KEEP_COLOUR, poisson_fuse
from ..core.texture.merge import merge_views
from ..core.texture.project import project
from .sockets import (
    HeadType,
    mask_batch,
    output,
    progress_bar,
    schema,
    size_input,
    square_textures,
    to_device,
    views_of,
)


class UVProject(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "UV Project",
            "Copies what each picture shows of the head into its UV layout.",
            inputs=[
                HeadType.Input("head", tooltip="From Fit Portrait or NICP Fit."),
                size_input(),
                io.Mask.Input(
                    "exclude",
                    optional=True,
                    tooltip="1 where the picture must not be used, as on a hand or a hard shadow. One mask "
                    "covers the portrait; a batch covers the pictures in order.",
                ),
            ],
            outputs=[
                io.Image.Output("texture", tooltip="One partial texture for each picture."),
                io.Mask.Output("confidence", tooltip="How well each texel was seen, from 0 to 1."),
            ],
        )

    @classmethod
    def execute(cls, head: Head, size: int, exclude: Tensor | None = None) -> io.NodeOutput:
        masks = None if exclude is None else to_device(mask_batch(exclude).clamp(0, 1))
        return output(*project(to_device(head), size, masks, progress=progress_bar()))


class Delight(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Delight",
            "Removes each picture's shading and highlights from its texture.",
            inputs=[
                HeadType.Input("head", tooltip="The head that the textures were projected on."),
                io.Image.Input("texture", tooltip="From UV Project: one for each picture."),
                io.Mask.Input("confidence", tooltip="From UV Project."),
                io.Float.Input(
                    "strength",
                    default=Options.delight,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="0 keeps the picture's light, as for a painting whose shading is its style.",
                ),
            ],
            outputs=[io.Image.Output("texture", tooltip="The textures under even light.")],
        )

    @classmethod
    def execute(cls, head: Head, texture: Tensor, confidence: Tensor, strength: float) -> io.NodeOutput:
        if len(texture) != len(head.views):
            raise AvatarTexError(
                f"The head was fitted to {len(head.views)} pictures, but {len(texture)} textures came in. "
                "Connect UV Project's outputs for the same head."
            )
        return output(
            delight(to_device(head), *views_of(texture, confidence), strength, progress=progress_bar())
        )


class PoissonFuse(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Poisson Fuse",
            "Blends what the pictures showed into a whole texture, leaving no edge.",
            inputs=[
                io.Image.Input("source", tooltip="What to keep. A batch is merged by its masks."),
                io.Mask.Input("mask", tooltip="1 where the source is kept. Soft values blend."),
                io.Image.Input("base", tooltip="The whole texture, or a batch. It sets the size."),
                io.Float.Input(
                    "keep_colour",
                    default=KEEP_COLOUR,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="1 keeps the source's own colour. 0 keeps only its detail, in the base's colour.",
                ),
                HeadType.Input("head", optional=True, tooltip="With it, the blend carries across UV seams."),
            ],
            outputs=[io.Image.Output("texture", tooltip="The fused texture.")],
        )

    @classmethod
    def execute(
        cls, source: Tensor, mask: Tensor, base: Tensor, keep_colour: float, head: Head | None = None
    ) -> io.NodeOutput:
        merged, weight = merge_views(*views_of(source, mask))
        head, progress = to_device(head), progress_bar()
        fused = [
            poisson_fuse(
                merged, weight, whole, head, keep_colour, share(progress, n / len(base), (n + 1) / len(base))
            )
            for n, whole in enumerate(square_textures(base))
        ]
        return output(torch.stack(fused))


NODES = [UVProject, Delight, PoissonFuse]
