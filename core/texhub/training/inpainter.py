"""Training the inpainter on textures under visibility masks."""

import copy
import math
from pathlib import Path
from typing import Protocol

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from ...formats.files import atomic_file
from ...formats.inpainter import load_vae, save_inpainter
from ...networks.inpainter import LATENT_CHANNELS, Inpainter, UnetShape, noise_schedule
from ...networks.precision import autocast
from ...pixels import resize
from ...progress import Progress, share, silent
from .run import Run, follow
from .settings import InpainterSettings
from .sources import Source, files_identity

_SHEET_ROWS, _SHEET_STEPS, _SHEET_SIZE = 3, 8, 256
_ENCODING_SHARE = 0.1  # of the progress bar


class Masks(Protocol):
    identity: str

    def draw(self, size: int, random: torch.Generator) -> Tensor:
        """Which texels [size,size] one picture shows."""


def train_inpainter(
    source: Source,
    masks: Masks,
    vae: Path,
    folder: Path,
    settings: InpainterSettings,
    steps: int | None = None,
    cpu: bool = False,
    progress: Progress = silent,
) -> Path:
    """Trains in `folder`, or goes on there, up to `steps` or the settings' length. Gives the model's file."""
    autoencoder = load_vae(vae)
    inputs = {"textures": source.identity, "portraits": masks.identity, "vae": files_identity([vae])}
    run = Run(folder, settings, inputs | {"layout": source.layout}, cpu)
    trainer = InpainterTrainer(run, source, autoencoder, settings)
    trainer.cache_latents(masks, share(progress, 0, _ENCODING_SHARE))
    steps = steps or math.ceil(settings.epochs * len(source) / settings.batch)
    return run.train(trainer, steps, share(progress, _ENCODING_SHARE, 1))


class InpainterTrainer:
    def __init__(self, run: Run, source: Source, vae: nn.Module, settings: InpainterSettings) -> None:
        self.run, self.source, self.settings, self.schedule = run, source, settings, noise_schedule()
        with run.initialising():
            unet = UnetShape(settings.widths, settings.attention, settings.layers, settings.context).build()
        self.model = self.average = Inpainter(unet, vae, settings.size, source.layout).to(run.device)
        self.optimizer = torch.optim.Adam(unet.parameters(), settings.rate, foreach=True)
        self.parts = {"unet": unet, "optimizer": self.optimizer}
        if settings.ema:
            self.parts["average"] = copy.deepcopy(unet).requires_grad_(False)
            self.average = Inpainter(self.parts["average"], vae, settings.size, source.layout)

    @torch.no_grad()
    def cache_latents(self, masks: Masks, progress: Progress = silent) -> None:
        """Encodes each texture that is not encoded yet: whole, and under its masks."""
        size, device = self.settings.size, self.run.device
        for index in self.run.mine(len(self.source)):
            if not self._latents_file(index).exists():
                texture = self.source.read([index], size).to(device)
                random = self.run.random("masks", index, device="cpu")
                drawn = [masks.draw(size, random).to(device) for _ in range(self.settings.masks_per_texture)]
                with self._autocast():
                    whole = self.model.encode(texture)[0]
                    conditions = torch.cat([self.model.condition(texture, seen[None]) for seen in drawn])
                latents = {"whole": whole.half().contiguous(), "conditions": conditions.half().contiguous()}
                with atomic_file(self._latents_file(index)) as temporary:
                    save_file(latents, temporary)
            progress((index + 1) / len(self.source))
        self.run.processes.wait_for_everyone()

    def step(self, step: int) -> dict[str, float]:
        run, losses = self.run, []
        self.optimizer.zero_grad()
        for part in run.mine(self.settings.parts):
            loss = self._loss(run.indices(step, part, len(self.source)), run.random(step, part, device="cpu"))
            loss.backward()
            losses.append(loss.detach())
        run.average_gradients(self.model.unet.parameters())
        nn.utils.clip_grad_norm_(self.model.unet.parameters(), 1.0)
        self.optimizer.step()
        if self.settings.ema:
            follow(self.average.unet, self.model.unet, min(self.settings.ema, step / (step + 10)))
        return {"loss/velocity": float(run.mean(losses))}

    @torch.no_grad()
    def sheet(self) -> Tensor:
        """Each row holds a partial texture, its completion and the truth."""
        size, rows = (min(self.settings.size, _SHEET_SIZE),) * 2, []
        for index in torch.linspace(0, len(self.source) - 1, _SHEET_ROWS).long().unique().tolist():
            whole, condition = self._batch([index], torch.Generator().manual_seed(0))
            with self._autocast():
                made = self.average.denoise(self.average.noise(1, index).to(whole), condition, _SHEET_STEPS)
                row = [self.average.decode(x)[0] for x in (condition[:, :LATENT_CHANNELS], made, whole)]
            rows.append(torch.stack([resize(texture, size) for texture in row]))
        return torch.stack(rows)

    def export(self, path: Path) -> None:
        save_inpainter(self.average, path)

    def _loss(self, indices: list[int], random: torch.Generator) -> Tensor:
        whole, condition = self._batch(indices, random)
        noise = torch.randn(whole.shape, generator=random).to(whole)
        level, shift = torch.rand(len(whole), generator=random), self.settings.noise_shift
        level = shift * level / (1 + (shift - 1) * level)
        timesteps = (level * (len(self.schedule) - 1)).round().long().to(whole.device)
        with self._autocast():
            velocity = self.model(self.schedule.add_noise(whole, noise, timesteps), timesteps, condition)
        return functional.mse_loss(velocity, self.schedule.get_velocity(whole, noise, timesteps))

    def _batch(self, indices: list[int], random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Whole latents, and for each the condition under one of its masks."""
        files = [load_file(self._latents_file(index)) for index in indices]
        choices = torch.randint(self.settings.masks_per_texture, (len(files),), generator=random)
        whole = torch.stack([file["whole"] for file in files])
        conditions = torch.stack([file["conditions"][k] for file, k in zip(files, choices, strict=True)])
        return whole.to(self.run.device).float(), conditions.to(self.run.device).float()

    def _latents_file(self, index: int) -> Path:
        return self.run.folder / "latents" / f"{index:07}.safetensors"

    def _autocast(self) -> torch.autocast:
        return autocast(self.run.device, self.settings.dtype)
