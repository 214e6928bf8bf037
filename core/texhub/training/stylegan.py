"""Training StyleGAN2 on textures."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...formats.stylegan import save_stylegan
from ...networks.stylegan.discriminator import Discriminator
from ...networks.stylegan.generator import Generator
from ...networks.stylegan.layers import Mapping
from ...networks.stylegan.stylegan2 import Synthesis2
from ...pixels import resize
from ...progress import Progress, silent
from .augment import augment
from .run import Run, follow
from .settings import StyleGanSettings
from .sources import Source

_SHEET_SIDE, _SHEET_SIZE = 4, 256
_MOST_AUGMENTATION = 0.8

# From a micro-batch's number and random numbers to its loss, and a figure to average over the batch.
_Loss = Callable[[int, torch.Generator], tuple[Tensor, Tensor]]


def train_stylegan(
    source: Source,
    folder: Path,
    settings: StyleGanSettings,
    steps: int | None = None,
    cpu: bool = False,
    progress: Progress = silent,
) -> Path:
    """Trains in `folder`, or goes on there, up to `steps` or the settings' length. Gives the model's file."""
    run = Run(folder, settings, {"textures": source.identity, "layout": source.layout}, cpu)
    steps = steps or math.ceil(settings.thousand_images * 1000 / settings.batch)
    return run.train(StyleGanTrainer(run, source, settings), steps, progress)


class _Running(nn.Module):
    """Figures that adapt as training goes."""

    path_length: Tensor
    chance: Tensor  # of each augmentation

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("path_length", torch.zeros(()))
        self.register_buffer("chance", torch.zeros(()))


class StyleGanTrainer:
    def __init__(self, run: Run, source: Source, settings: StyleGanSettings) -> None:
        self.run, self.source, self.settings = run, source, settings
        with run.initialising():
            mapping = Mapping([settings.code_width] * (settings.mapping_layers + 1))
            synthesis = Synthesis2(settings.code_width, settings.widths)
            self.generator = Generator(mapping, synthesis, source.layout).to(run.device)
            self.discriminator = Discriminator(settings.widths).to(run.device)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self.running = _Running().to(run.device)
        self.optimizers: dict[nn.Module, torch.optim.Adam] = {
            self.generator: _lazy_adam(self.generator, settings.rate, settings.path_every),
            self.discriminator: _lazy_adam(self.discriminator, settings.rate, settings.r1_every),
        }
        self.parts = {
            "generator": self.generator,
            "discriminator": self.discriminator,
            "average": self.average,
            "running": self.running,
            "generator_optimizer": self.optimizers[self.generator],
            "discriminator_optimizer": self.optimizers[self.discriminator],
        }
        self._reals: dict[int, Tensor] = {}

    def step(self, step: int) -> dict[str, float]:
        run, settings, figures = self.run, self.settings, {}
        for part in run.mine(settings.parts):
            textures = self.source.read(run.indices(step, part, len(self.source)), settings.size)
            self._reals[part] = textures.to(run.device).movedim(-1, 1) * 2 - 1

        figures["generator"], mean_w = self._learn(self.generator, self._fool, (step, "fool"))
        self.generator.mapping.w_avg.lerp_(mean_w, max(0.002, 1 / (step + 1)))
        if settings.path_weight and step % settings.path_every == 0:
            figures["path"], length = self._learn(self.generator, self._path_penalty, (step, "path"))
            self.running.path_length.lerp_(length, 0.01)
        figures["discriminator"], sign = self._learn(self.discriminator, self._tell_apart, (step, "tell"))
        if settings.r1_weight and step % settings.r1_every == 0:
            figures["r1"], _ = self._learn(self.discriminator, self._r1_penalty, (step, "r1"))

        if settings.augment_target:  # a discriminator that is sure of the real images has memorised them
            speed = settings.batch / (settings.augment_thousand_images * 1000)
            self.running.chance.add_((sign - settings.augment_target).sign() * speed)
            self.running.chance.clamp_(0, _MOST_AUGMENTATION)
        half_life = min(settings.ema_thousand_images * 1000, 0.05 * (step + 1) * settings.batch)
        follow(self.average, self.generator, 0.5 ** (settings.batch / half_life))
        self.average.mapping.w_avg.copy_(self.generator.mapping.w_avg)
        losses = {f"loss/{name}": float(value) for name, value in figures.items()}
        return losses | {"augment/chance": float(self.running.chance), "augment/real_sign": float(sign)}

    def sheet(self) -> Tensor:
        size = (min(self.settings.size, _SHEET_SIZE),) * 2
        samples = [resize(self.average.sample(seed), size) for seed in range(_SHEET_SIDE**2)]
        return torch.stack(samples).unflatten(0, (_SHEET_SIDE, _SHEET_SIDE))

    def export(self, path: Path) -> None:
        save_stylegan(self.average, path)

    def _learn(self, network: nn.Module, loss_of: _Loss, key: tuple[int, str]) -> tuple[Tensor, Tensor]:
        """One update of `network`. Gives the mean loss and figure."""
        for other in self.optimizers:
            other.requires_grad_(other is network)
        network.zero_grad()
        losses, figures = [], []
        for part in self.run.mine(self.settings.parts):
            loss, figure = loss_of(part, self.run.random(*key, part))
            loss.backward()
            losses.append(loss.detach())
            figures.append(figure.detach())
        self.run.average_gradients(network.parameters())
        self.optimizers[network].step()
        return self.run.mean(losses), self.run.mean(figures)

    def _generate(self, count: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Images, and their codes, most of which mix two styles."""
        z = torch.randn(2 * count, self.settings.code_width, generator=random, device=random.device)
        first, second = self.generator.mapping(z)[:, None].chunk(2)
        mixing, cut = torch.rand(2, count, 1, 1, generator=random, device=random.device)
        rows = torch.arange(self.generator.synthesis.rows, device=z.device)[:, None]
        ws = torch.where((mixing < self.settings.style_mixing) & (rows > cut * rows[-1]), second, first)
        return self.generator.synthesis(ws, self.settings.dtype, random), ws

    def _judge(self, images: Tensor, random: torch.Generator) -> Tensor:
        return self.discriminator(augment(images, self.running.chance, random), self.settings.dtype)

    def _fool(self, part: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        images, ws = self._generate(self.settings.micro_batch, random)
        return functional.softplus(-self._judge(images, random)).mean(), ws[:, 0].mean(0)

    def _path_penalty(self, part: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Asks that every step in W change the image by the same amount."""
        images, ws = self._generate(max(1, self.settings.micro_batch // 2), random)
        direction = torch.randn(images.shape, generator=random, device=random.device) / self.settings.size
        (slope,) = torch.autograd.grad((images * direction).sum(), ws, create_graph=True)
        lengths = slope.square().sum(2).mean(1).sqrt()
        weight = self.settings.path_weight * self.settings.path_every
        return (lengths - self.running.path_length).square().mean() * weight, lengths.mean()

    def _tell_apart(self, part: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        fake = self._judge(self._generate(self.settings.micro_batch, random)[0], random)
        real = self._judge(self._reals[part], random)
        return (functional.softplus(fake) + functional.softplus(-real)).mean(), real.sign().mean()

    def _r1_penalty(self, part: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Asks that the discriminator be flat at the real images, as it sees them: augmented."""
        images = augment(self._reals[part], self.running.chance, random).requires_grad_()
        logits = self.discriminator(images, self.settings.dtype)
        (slope,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
        penalty = slope.square().sum((1, 2, 3)).mean()
        return penalty * self.settings.r1_weight / 2 * self.settings.r1_every, penalty


def _lazy_adam(network: nn.Module, rate: float, penalty_every: int) -> torch.optim.Adam:
    """Adam, slowed to make up for the extra update that the penalty makes now and then."""
    share = penalty_every / (penalty_every + 1)
    return torch.optim.Adam(network.parameters(), rate * share, betas=(0.0, 0.99**share), foreach=True)
