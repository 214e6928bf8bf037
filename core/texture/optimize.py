"""StyleGAN W-Optimize: finds the generator's texture that is nearest to ours, then to the portrait."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..head import Head
from ..networks.perceptual import Vgg
from ..networks.precision import quick_dtype
from ..networks.stylegan.generator import Generator
from ..pixels import resize
from ..progress import Progress, share, silent
from .atlas import atlas
from .descent import descend
from .layout import check_layout
from .losses import PortraitLoss, TextureLoss
from .schedules import SCHEDULES, Phase, Schedule

LATENT_WEIGHT = 0.03  # of the mean squared distance from the inverted code, in deviations of W
_SMALLEST_DRAFT = 32

Loss = Callable[[Tensor], Tensor]  # of a texture [S,S,3]


@dataclass(frozen=True, eq=False)
class Optimized:
    texture: Tensor  # [S,S,3] T_opt, at the size of the input
    inverted: Tensor  # [S,S,3] the texture of W_init
    distance: float  # between the two codes, as it counts in the loss


def optimize_texture(
    head: Head,
    texture: Tensor,
    projected: Tensor,
    confidence: Tensor,
    generator: Generator,
    vgg: Vgg,
    schedule: Schedule = SCHEDULES["fast"],
    mask: Tensor | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Optimized:
    """Inverts the whole `texture` [S,S,3] where `mask` [S,S] is set, then corrects it against each view.

    `projected` [N,S,S,3] and `confidence` [N,S,S] come from UV Project or Delight. The work is done on
    the device of `texture`, on copies of the networks.
    """
    check_layout(generator.layout, head.template, "StyleGAN")
    size, device = len(texture), texture.device
    weight = atlas(head.template, size).covered.float() * (1 if mask is None else mask)
    if not weight.any():
        raise AvatarTexError("The mask leaves nothing of the texture to match. Invert it, or disconnect it.")
    dtype = quick_dtype(device) if schedule.low_precision else torch.float32
    # Tensors made in the host's inference mode cannot take part in a backward pass; copies made outside can.
    with torch.inference_mode(False), torch.enable_grad():
        search = _Search(copy.deepcopy(generator).to(device), dtype, seed)
        portraits = PortraitLoss(head, projected, confidence, copy.deepcopy(vgg).to(device), dtype)
        start = search.run(schedule.invert, TextureLoss(texture, weight), None, None, share(progress, 0, 0.6))
        end = search.run(schedule.correct, portraits, start, start, share(progress, 0.6, 1))
        result, inverted = (resize(search.texture(ws), (size, size)).clamp(0, 1) for ws in (end, start))
    if schedule.keep_detail and generator.size < size:
        detail = texture - resize(resize(texture, (generator.size,) * 2), (size, size))
        result = (result + (detail if mask is None else detail * mask[..., None])).clamp(0, 1)
    progress(1, result)
    return Optimized(result, inverted, float(search.distance(end, start)))


class _Search:
    """Codes are [1,rows,W]."""

    def __init__(self, generator: Generator, dtype: torch.dtype, seed: int) -> None:
        self.generator, self.dtype = generator.requires_grad_(False), dtype
        mapping = generator.mapping
        z = torch.randn(256, mapping.z_dim, generator=torch.Generator().manual_seed(seed))
        w = mapping(z := z.to(mapping.w_avg))
        # The paper's small steps never get away from an odd start, so it is the most typical of these.
        self.z = z[(w - w.mean(0)).norm(dim=1).argmin(), None]
        self.mean = w.mean(0).expand(1, generator.synthesis.rows, -1)
        self.deviation = w.var(0).mean().sqrt().clamp(min=1e-6)

    def texture(self, ws: Tensor) -> Tensor:
        return self.generator(ws)[0]

    def distance(self, ws: Tensor, anchor: Tensor) -> Tensor:
        return ((ws - anchor) / self.deviation).square().mean() * LATENT_WEIGHT

    def run(
        self,
        phases: Sequence[Phase],
        loss: Loss,
        ws: Tensor | None,
        anchor: Tensor | None,
        progress: Progress,
    ) -> Tensor:
        """Goes through `phases` from `ws` or the average code, drawn towards `anchor`."""
        ws, done, total = self.mean if ws is None else ws, 0, sum(phase.steps for phase in phases)
        for phase in phases:
            ws = self._phase(
                phase, loss, ws, anchor, share(progress, done / total, (done + phase.steps) / total)
            )
            done += phase.steps
        return ws

    def _phase(
        self, phase: Phase, loss: Loss, ws: Tensor, anchor: Tensor | None, progress: Progress
    ) -> Tensor:
        draw, unit = self._drawing(ws, phase.shrink), self.deviation if phase.patience else 1

        def codes(code: Tensor) -> Tensor:
            return self.generator.codes(code) if phase.space == "z" else ws + code * unit

        def measure(code: Tensor) -> tuple[Tensor, Tensor]:
            texture = draw(current := codes(code))
            return loss(texture) + (0 if anchor is None else self.distance(current, anchor)), texture

        start = {"z": self.z, "w": torch.zeros_like(ws[:, :1]), "w+": torch.zeros_like(ws)}[phase.space]
        return codes(descend(start, measure, phase, progress))

    def _drawing(self, ws: Tensor, shrink: int) -> Callable[[Tensor], Tensor]:
        """Makes textures `shrink` times smaller, which at `ws` are exactly the full one, scaled down."""
        size = max(self.generator.size // shrink, min(self.generator.size, _SMALLEST_DRAFT))

        def draft(codes: Tensor) -> Tensor:
            return resize(self.generator(codes, self.dtype, size)[0], (size, size))

        if size == self.generator.size:
            return draft
        missing = resize(self.generator(ws, self.dtype)[0], (size, size)) - draft(ws)
        return lambda codes: draft(codes) + missing
