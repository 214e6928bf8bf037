"""A generator of either kind."""

from functools import cached_property

import torch
from torch import Tensor, nn

from .layers import Mapping
from .stylegan2 import Synthesis2
from .stylegan3 import Synthesis3


class Generator(nn.Module):
    """Makes textures in the UV `layout`."""

    def __init__(self, mapping: Mapping, synthesis: Synthesis2 | Synthesis3, layout: str) -> None:
        super().__init__()
        self.mapping, self.synthesis, self.layout = mapping, synthesis, layout

    @property
    def size(self) -> int:
        return self.synthesis.size

    @cached_property
    def average_texture(self) -> Tensor:
        """[S,S,3]. It is kept, so it is for a generator that has finished training."""
        return self.sample(0, truncation=0)

    def codes(self, z: Tensor, truncation: float = 1) -> Tensor:
        """`z` [B,Z] as codes [B,rows,W]. A `truncation` below 1 draws them towards the average."""
        w = self.mapping.w_avg.lerp(self.mapping(z), truncation)
        return w[:, None].expand(-1, self.synthesis.rows, -1)

    def forward(self, ws: Tensor, dtype: torch.dtype = torch.float32, draft: int | None = None) -> Tensor:
        """Codes `ws` [B,rows,W] as textures [B,S,S,3], about 0..1 and not clamped.

        StyleGAN2 can give a cheap approximation of size `draft`. StyleGAN3 always works at full size.
        """
        options = {"size": draft} if isinstance(self.synthesis, Synthesis2) else {}
        return self.synthesis(ws, dtype, **options).movedim(1, -1) / 2 + 0.5

    @torch.no_grad()
    def sample(self, seed: int, truncation: float = 1) -> Tensor:
        """The texture [S,S,3] of a seed."""
        z = torch.randn(1, self.mapping.z_dim, generator=torch.Generator().manual_seed(seed))
        return self(self.codes(z.to(self.mapping.w_avg.device), truncation))[0].clamp(0, 1)
