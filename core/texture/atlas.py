"""Where each texel of the head's texture lies on a template."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from scipy import ndimage
from torch import Tensor

from ..errors import AvatarTexError
from ..geometry.template import Template
from ..limits import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE
from ..render.raster import Fragments, rasterize_uv


@dataclass(frozen=True, eq=False)
class Atlas:
    """The skin, drawn in UV space."""

    triangles: Tensor  # [F,3] the skin's, which `fragments.face` indexes
    uvs: Tensor  # [F,3,2]
    fragments: Fragments

    @property
    def size(self) -> int:
        return len(self.fragments.face)

    @cached_property
    def covered(self) -> Tensor:
        """[S,S] bool"""
        return self.fragments.covered

    def bake(self, values: Tensor) -> Tensor:
        """Per-vertex `values` [V,C] as a texture [S,S,C], 0 off the islands."""
        return self.fragments.interpolate(values[self.triangles])

    def bake_at(self, values: Tensor, texels: Tensor) -> Tensor:
        """The same at only some `texels` [N], counted row by row: [N,C]."""
        return self.at(texels).interpolate(values[self.triangles])[0]

    def at(self, texels: Tensor) -> Fragments:
        """The fragments of `texels` [N], as a picture of one row."""
        whole = self.fragments
        return Fragments(
            *(
                each.flatten(0, 1).index_select(0, texels)[None]
                for each in (whole.face, whole.weights, whole.depth)
            )
        )

    def pad(self, texture: Tensor) -> Tensor:
        """Repeats the islands' edges over the rest of `texture` [S,S,...], so that no seam shows."""
        return texture.flatten(0, 1).index_select(0, self._nearest_covered).view(texture.shape)

    @cached_property
    def _nearest_covered(self) -> Tensor:
        empty = ~self.covered.cpu().numpy()
        row, column = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
        return torch.from_numpy(row * self.size + column).flatten().to(self.covered.device)


def check_size(size: int) -> None:
    if not MIN_TEXTURE_SIZE <= size <= MAX_TEXTURE_SIZE:
        raise AvatarTexError(
            f"A texture of {size} px is not possible. Choose {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE}."
        )


@lru_cache(maxsize=4)
def atlas(template: Template, size: int) -> Atlas:
    """The atlas of `template`, on its device. It is cached, so never change it in place."""
    check_size(size)
    with torch.inference_mode(False):  # an optimiser may use what an earlier node cached
        skin = template.faces_of("skin")
        uvs = template.triangle_uvs[skin]
        return Atlas(template.triangles[skin], uvs, rasterize_uv(uvs, size))
