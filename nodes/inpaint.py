"""TexHub Inpaint."""

from typing import Any

from comfy import model_management
from comfy_api.latest import io
from torch import Tensor

from ..core.head import Head
from ..core.texture.complete import complete
from ..core.texture.inpaint import STEPS, inpaint
from ..core.texture.merge import merge_views
from .loaders import InpainterType
from .sockets import HeadType, output, progress_bar, schema, seed_input, to_device, views_of

_BYTES_A_TEXEL = 5000  # a rough bound on what the VAE holds, by the inpainter's size


class TexHubInpaint(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub Inpaint",
            "Paints the parts of the head that the portrait does not show, with or without a model.",
            inputs=[
                HeadType.Input("head", tooltip="The fitted head."),
                io.Image.Input("texture", tooltip="From UV Project or Delight: one partial texture a view."),
                io.Mask.Input("confidence", tooltip="From UV Project. Black texels are painted anew."),
                seed_input("Chooses the grain, and what the inpainter invents."),
                InpainterType.Input(
                    "inpainter",
                    optional=True,
                    tooltip="From Load Inpainter. Without it, the portrait's skin and hair are carried on.",
                ),
                io.Int.Input(
                    "steps",
                    default=STEPS,
                    min=1,
                    max=200,
                    optional=True,
                    advanced=True,
                    tooltip="For the inpainter. 1 gives a smooth average; more give finer detail.",
                ),
            ],
            outputs=[io.Image.Output("texture")],
        )

    @classmethod
    def execute(
        cls,
        head: Head,
        texture: Tensor,
        confidence: Tensor,
        seed: int,
        inpainter: Any = None,
        steps: int = STEPS,
    ) -> io.NodeOutput:
        seen, trust = merge_views(*views_of(texture, confidence))
        if inpainter is None:
            return output(complete(to_device(head), seen, trust, seed, progress=progress_bar())[None])
        needed = inpainter.model.size**2 * _BYTES_A_TEXEL
        model_management.load_models_gpu([inpainter], needed, force_full_load=True)
        return output(inpaint(head.template, seen, trust, inpainter.model, steps, seed, progress_bar())[None])


NODES = [TexHubInpaint]
