"""The textures of the paper's ablations a to f, for one portrait."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ..networks.precision import autocast, quick_dtype
from ..pipeline import learned
from ..pipeline.options import Options
from ..pipeline.refine import RemoteRefiner
from ..pipeline.result import Reconstruction
from ..pixels import resize
from ..progress import silent
from ..texture.atlas import atlas
from ..texture.descent import descend
from ..texture.fuse import poisson_fuse
from ..texture.inpaint import condition, inpaint
from ..texture.losses import PortraitLoss, TextureLoss
from ..texture.optimize import LATENT_WEIGHT, Loss, optimize_texture
from ..texture.project import project
from ..texture.schedules import SCHEDULES, Phase

_DENOISING_STEPS = 3
_NOISE_RATE = 0.1


class Ablations:
    """Each row is an attribute, a texture [S,S,3] that is made when it is first read."""

    def __init__(self, quick: Reconstruction, options: Options, noise_steps: int) -> None:
        self.quick, self.head, self.options, self.noise_steps = (
            quick.texture,
            quick.head,
            options,
            noise_steps,
        )
        self.projected, self.confidence = project(self.head, options.size, None)

    @cached_property
    def a(self) -> Tensor:
        return self._stylegan(self.quick, invert=False)

    @cached_property
    def b(self) -> Tensor:
        return self._stylegan(self._start, invert=True)

    @cached_property
    def c(self) -> Tensor:
        return self._refined(self.b)

    @cached_property
    def d(self) -> Tensor:
        return self._noise(invert=False)

    @cached_property
    def e(self) -> Tensor:
        return self._noise(invert=True)

    @cached_property
    def f(self) -> Tensor:
        return self._refined(self.e)

    @cached_property
    def _start(self) -> Tensor:
        """T_init."""
        model = learned.inpainter(str(self.options.inpainter), self.options.models).to(self.quick.device)
        partial = self.projected[0], self.confidence[0]
        whole = inpaint(self.head.template, *partial, model, seed=self.options.seed)
        return poisson_fuse(*partial, whole, self.head)

    def _stylegan(self, start: Tensor, invert: bool) -> Tensor:
        options, schedule = self.options, SCHEDULES[self.options.schedule]
        generator = learned.stylegan(str(options.stylegan), options.models)
        networks = generator, learned.vgg(options.vgg, options.models)
        schedule = replace(schedule, invert=schedule.invert if invert else [], keep_detail=False)
        inputs = self.head, start, self.projected, self.confidence
        return optimize_texture(*inputs, *networks, schedule, seed=options.seed).texture

    def _noise(self, invert: bool) -> Tensor:
        """The same two losses, with the inpainter's starting noise in place of the StyleGAN's code."""
        options, device = self.options, self.quick.device
        model, dtype = (
            learned.inpainter(str(options.inpainter), options.models).to(device),
            quick_dtype(device),
        )
        if device.type != "cpu":  # the backward pass of a full-size model fits no GPU otherwise
            model.unet.enable_gradient_checkpointing()
            model.vae.enable_gradient_checkpointing()
        told = condition(model, self.projected[0], self.confidence[0])

        def draw(noise: Tensor) -> Tensor:
            with autocast(device, dtype):
                return model.decode(model.denoise(noise, told, _DENOISING_STEPS))[0]

        def fit(start: Tensor, loss: Loss, pull: float) -> Tensor:
            def measure(noise: Tensor) -> tuple[Tensor, Tensor]:
                texture = draw(noise)
                return loss(texture) + pull * (noise - start).square().mean(), texture

            return descend(start, measure, Phase("z", self.noise_steps, _NOISE_RATE), silent)

        noise = model.noise(1, options.seed).to(device)
        if invert:
            noise = fit(
                noise, TextureLoss(self._start, atlas(self.head.template, options.size).covered.float()), 0
            )
        vgg = learned.vgg(options.vgg, options.models).to(device)
        noise = fit(
            noise, PortraitLoss(self.head, self.projected, self.confidence, vgg, dtype), LATENT_WEIGHT
        )
        with torch.no_grad():
            return resize(draw(noise), (options.size, options.size)).clamp(0, 1)

    def _refined(self, texture: Tensor) -> Tensor:
        refiner = RemoteRefiner(self.options.server, self.options.refine_workflow)
        return refiner(self.head.template, texture, self.confidence[0], self.options.seed)
