"""A finished head as files, and as one plain mesh."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..formats.obj import encode_obj
from .asset import Asset
from .finish import FORMATS


def asset_files(asset: Asset, formats: Iterable[str]) -> dict[str, bytes]:
    """Each file's content by name: texture.png, and head.glb or head.obj with all that it needs."""
    from ..formats.gltf import encode_glb  # its library is not one of ComfyUI's own

    skin = asset.materials["skin"].colour
    files = {f"{skin.name}.png": skin.png}
    for name in formats:
        if name not in FORMATS:
            raise AvatarTexError(f"There is no format called {name!r}. Choose from {', '.join(FORMATS)}.")
        files |= {"head.glb": encode_glb(asset)} if name == "glb" else encode_obj(asset)
    return files


def single_mesh(asset: Asset) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Points [N,3], triangles [F,3], UVs [N,2] and one picture [H,W,3] that holds every material's colour.

    The skin comes first, and the others lie in a band below it.
    """
    pictures = [material.colour.pixels for material in asset.materials.values()]
    places = [(0, 0)]
    left = 0
    for picture in pictures[1:]:
        places.append((left, len(pictures[0])))
        left += picture.shape[1]
    height = max(top + len(picture) for (_, top), picture in zip(places, pictures, strict=True))
    atlas = asset.vertices.new_zeros(height, max(left, pictures[0].shape[1]), 3)
    points: list[Tensor] = []
    triangles, uvs = [], []
    for surface, picture, (left, top) in zip(asset.surfaces.values(), pictures, places, strict=True):
        rows, columns = picture.shape[:2]
        atlas[top : top + rows, left : left + columns] = picture
        # Half a texel in from the edge, a picture is filtered as if it were clamped.
        size = surface.uvs.new_tensor([columns, rows])
        texels = (surface.uvs * size).clamp(min=0.5).minimum(size - 0.5) + size.new_tensor([left, top])
        uvs.append(texels / size.new_tensor([atlas.shape[1], height]))
        triangles.append(surface.triangles + sum(map(len, points)))
        points.append(asset.vertices[surface.vertex])
    return torch.cat(points), torch.cat(triangles), torch.cat(uvs), atlas.div_(255)
