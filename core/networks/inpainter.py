"""The paper's inpainter: a latent diffusion model with the VAE and UNet shape of Stable Diffusion 2.1.

The UNet sees the noisy latent, the latent of the partial texture and the mask, and predicts
velocity. The last noise level holds no signal, so one step gives the average completion and more
steps give a sharp sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from torch.nn import functional

from ..progress import Progress, silent

LATENT_CHANNELS = 4
LATENT_STEP = 8  # texels a latent pixel
_LATENT_SCALE = 0.18215
_HEAD_WIDTH = 64


@dataclass(frozen=True)
class UnetShape:
    widths: Sequence[int]
    attention: Sequence[bool]  # for each width
    layers: int
    context: int  # the width of the cross-attention's input. There is no prompt: it gets zeros.

    def build(self) -> nn.Module:
        kinds = ["CrossAttn" if attends else "" for attends in self.attention]
        return UNet2DConditionModel(
            in_channels=2 * LATENT_CHANNELS + 1,
            out_channels=LATENT_CHANNELS,
            block_out_channels=tuple(self.widths),
            down_block_types=tuple(f"{kind}DownBlock2D" for kind in kinds),
            up_block_types=tuple(f"{kind}UpBlock2D" for kind in reversed(kinds)),
            layers_per_block=self.layers,
            attention_head_dim=tuple(max(1, width // _HEAD_WIDTH) for width in self.widths),  # head counts
            cross_attention_dim=self.context,
            use_linear_projection=True,
        )


def noise_schedule() -> Any:
    return DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
    )


class Inpainter(nn.Module):
    """Completes textures of `size` pixels in the UV `layout`. Latents are [B,4,h,h]."""

    def __init__(self, unet: Any, vae: Any, size: int, layout: str) -> None:
        super().__init__()
        self.unet, self.vae, self.size, self.layout = unet, vae, size, layout

    def encode(self, textures: Tensor) -> Tensor:
        """The latents of `textures` [B,S,S,3]."""
        return self.vae.encode(textures.movedim(-1, 1) * 2 - 1).latent_dist.mode().float() * _LATENT_SCALE

    def decode(self, latents: Tensor) -> Tensor:
        """Textures [B,S,S,3], not clamped."""
        return self.vae.decode(latents / _LATENT_SCALE).sample.float().movedim(1, -1) / 2 + 0.5

    def condition(self, textures: Tensor, seen: Tensor) -> Tensor:
        """What the UNet is told [B,5,h,h] of `textures` [B,S,S,3], where `seen` [B,S,S] is true."""
        partial = self.encode(torch.where(seen[..., None], textures, 0.5))
        return torch.cat([partial, functional.avg_pool2d(seen[:, None].float(), LATENT_STEP)], 1)

    def forward(self, noisy: Tensor, timesteps: Tensor, condition: Tensor) -> Tensor:
        """The velocity at `timesteps` [B]."""
        context = noisy.new_zeros(len(noisy), 1, self.unet.config.cross_attention_dim)
        return self.unet(torch.cat([noisy, condition], 1), timesteps, context).sample.float()

    def noise(self, count: int, seed: int) -> Tensor:
        """Starting noise, on the CPU so that every device draws the same."""
        side = self.size // LATENT_STEP
        return torch.randn(count, LATENT_CHANNELS, side, side, generator=torch.Generator().manual_seed(seed))

    def denoise(self, noise: Tensor, condition: Tensor, steps: int, progress: Progress = silent) -> Tensor:
        """Whole latents, by deterministic and differentiable DDIM steps."""
        schedule, latents = noise_schedule(), noise
        schedule.set_timesteps(steps)
        for done, timestep in enumerate(schedule.timesteps[:steps], 1):
            velocity = self(latents, timestep.to(noise.device).expand(len(noise)), condition)
            step = schedule.step(velocity, timestep, latents)
            latents = step.prev_sample if done < steps else step.pred_original_sample
            progress(done / steps)
        return latents
