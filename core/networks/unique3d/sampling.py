"""Euler-ancestral sampling with guidance, as both of Unique3D's networks were tuned for."""

from collections.abc import Iterator

import torch
from diffusers import EulerAncestralDiscreteScheduler
from torch import Tensor

from ...progress import Progress, silent
from .denoisers import Denoiser


def schedule(spacing: str, steps: int) -> EulerAncestralDiscreteScheduler:
    """Stable Diffusion 1's noise levels. The two networks differ in the `spacing` of their steps."""
    scheduler = EulerAncestralDiscreteScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        timestep_spacing=spacing,
        steps_offset=1,
    )
    scheduler.set_timesteps(steps)
    return scheduler


def sample(
    denoiser: Denoiser,
    embeddings: Tensor,
    condition: Tensor,
    noise: Iterator[Tensor],
    steps: int,
    guidance: float,
    progress: Progress = silent,
) -> Tensor:
    """Latents [N,4,h,w] for pictures given as CLIP `embeddings` [B,D] and `condition` latents [B,4,h,w].

    `noise` gives the start, and then what each step adds.
    """
    weight = next(denoiser.parameters())
    tokens, condition = (
        torch.cat([torch.zeros_like(given), given]).to(weight) for given in (embeddings[:, None], condition)
    )
    scheduler = schedule(denoiser.spacing, steps)
    sigmas = scheduler.sigmas.tolist()
    latents = next(noise).to(weight.device) * float(scheduler.init_noise_sigma)
    for step, timestep in enumerate(scheduler.timesteps.float().to(weight.device)):
        sigma, following = sigmas[step : step + 2]
        scaled = (latents / (sigma**2 + 1) ** 0.5).to(weight).repeat(2, 1, 1, 1)
        free, guided = denoiser(scaled, timestep, tokens, condition).float().chunk(2)
        kept = following**2 / sigma  # of the old noise; fresh noise makes up the rest
        latents = latents + free.lerp(guided, guidance) * (kept - sigma)
        latents = latents + next(noise).to(latents) * (following**2 - kept**2) ** 0.5
        progress((step + 1) / steps)
    return latents
