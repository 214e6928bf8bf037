"""FLUX SDEdit Refine."""

from typing import Any

import comfy.sample
import latent_preview
import torch
from comfy_api.latest import io
from torch import Tensor

from ..core.errors import AvatarTexError
from ..core.pipeline.options import Options
from ..core.texture.refine import CONTROL_STRENGTH, STEPS, STRENGTH, refine
from .batches import masked_textures
from .sockets import output, schema, seed_input

_PATCH = 16  # pixels a FLUX token
_LARGEST = 2048  # FLUX was trained up to about 4 megapixels


class FluxSdeditRefine(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "FLUX SDEdit Refine",
            "Adds noise to a texture and lets FLUX take it out again, which brings fine detail.",
            inputs=[
                io.Image.Input("texture", tooltip="A whole texture."),
                io.Model.Input("model", tooltip="FLUX, with the TexHub LoRA at 0.8 if you have one."),
                io.Conditioning.Input("positive", tooltip="The prompt. FLUX takes no negative one."),
                io.Vae.Input("vae", tooltip="FLUX's VAE."),
                io.Float.Input(
                    "strength",
                    default=STRENGTH,
                    min=0,
                    max=1,
                    step=0.01,
                    tooltip="As a sampler's denoise. Lower it if the likeness drifts; 1 paints anew.",
                ),
                io.Float.Input(
                    "control_strength",
                    default=CONTROL_STRENGTH,
                    min=0,
                    max=2,
                    step=0.01,
                    tooltip="How firmly the ControlNet holds eyes, nose and lips on the guide.",
                ),
                io.Int.Input("steps", default=STEPS, min=1, max=200, tooltip="Euler steps; all are run."),
                io.Int.Input(
                    "size",
                    default=Options.size,
                    min=64,
                    max=_LARGEST,
                    step=64,
                    tooltip="The size at which FLUX works. The texture keeps its own.",
                ),
                seed_input("Chooses the noise."),
                io.ControlNet.Input("control_net", optional=True, tooltip="A canny ControlNet for FLUX."),
                io.Image.Input("guide", optional=True, tooltip="Its edge picture, from TexHub Guide."),
                io.Mask.Input(
                    "protect",
                    optional=True,
                    tooltip="White texels stay. UV Project's confidence keeps what the portrait showed.",
                ),
            ],
            outputs=[io.Image.Output("texture")],
        )

    @classmethod
    def execute(
        cls,
        texture: Tensor,
        model: Any,
        positive: list[Any],
        vae: Any,
        strength: float,
        control_strength: float,
        steps: int,
        size: int,
        seed: int,
        control_net: Any = None,
        guide: Tensor | None = None,
        protect: Tensor | None = None,
    ) -> io.NodeOutput:
        if vae.latent_channels != model.get_model_object("latent_format").latent_channels:
            raise AvatarTexError("This VAE does not belong to the model. For FLUX, load ae.safetensors.")
        if control_net is not None and control_strength:
            if guide is None:
                raise AvatarTexError("The ControlNet has no guide. Connect TexHub Guide, or disconnect it.")
            hint = guide[:1, ..., :3].movedim(-1, 1)
            positive = [_controlled(entry, control_net, hint, control_strength, vae) for entry in positive]

        def repaint(image: Tensor, free: Tensor | None) -> Tensor:
            latent = vae.encode(image[None])
            noise = torch.randn(latent.shape, generator=torch.Generator().manual_seed(seed))
            latent = comfy.sample.sample(
                model, noise, steps, 1.0, "euler", "simple", positive, [], latent,
                denoise=strength,
                noise_mask=None if free is None else free[None, None],
                callback=latent_preview.prepare_callback(model, steps),
                seed=seed,
            )  # fmt: skip
            return vae.decode(latent)[0]

        size -= size % _PATCH
        pairs = masked_textures(texture, protect)
        return output(torch.stack([refine(*pair, size, strength, repaint) for pair in pairs]))


def _controlled(entry: list[Any], control_net: Any, hint: Tensor, strength: float, vae: Any) -> list[Any]:
    """One entry of a conditioning, with our ControlNet after any that it has."""
    embedding, options = entry
    control = control_net.copy().set_cond_hint(hint, strength, vae=vae)
    control.set_previous_controlnet(options.get("control"))
    return [embedding, options | {"control": control, "control_apply_to_uncond": False}]


NODES = [FluxSdeditRefine]
