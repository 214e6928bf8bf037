"""Joining the objects of a mesh file, each with its own material, into one surface with one texture."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from ..errors import AvatarTexError
from ..geometry.surface import Surface
from ..limits import MAX_IMAGE_PIXELS

_ATLAS_SIZE = 4096
_CUT_OUT_FACES = 20_000  # a cut-out is subdivided up to about this many


@dataclass(frozen=True, eq=False)
class Part:
    vertices: np.ndarray  # [V,3]
    triangles: np.ndarray  # [F,3]
    colours: np.ndarray | None  # [V,3] sRGB
    uvs: np.ndarray | None  # [V,2] origin top left, repeating outside 0..1
    image: Image.Image | None
    cut_out: bool = False  # the image's alpha counts


def joined(parts: list[Part]) -> Surface:
    if not parts:
        return Surface(torch.zeros(0, 3), torch.zeros(0, 3, dtype=torch.long))
    if any(part.image and part.image.width * part.image.height > MAX_IMAGE_PIXELS for part in parts):
        raise AvatarTexError(f"A texture has over {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down.")
    parts = [_without_holes(part) if part.cut_out else part for part in parts]
    starts = np.cumsum([0] + [len(part.vertices) for part in parts])
    triangles = np.concatenate([part.triangles + start for part, start in zip(parts, starts, strict=False)])
    vertices = np.concatenate([part.vertices for part in parts])
    if np.abs(vertices[0]).max() > 1000 * np.ptp(vertices, axis=0).max():
        vertices = vertices - vertices[0]  # single precision cannot hold a small thing far away

    colours = np.concatenate([np.ones_like(p.vertices) if p.colours is None else p.colours for p in parts])
    textured = any(part.image for part in parts)
    painted = (colours < 1).any() if textured else (colours != colours[0]).any()
    uvs, texture = _atlas(parts) if textured else (None, None)
    return Surface(
        torch.from_numpy(vertices).float(),
        torch.from_numpy(triangles).long(),
        torch.from_numpy(colours).float().nan_to_num(1).clamp(0, 1) if painted else None,
        uvs,
        texture,
    )


def _without_holes(part: Part) -> Part:
    """Removes what its texture makes transparent, such as the card round a lash or a lock of hair."""
    from trimesh.remesh import subdivide

    if part.image is None or part.uvs is None:
        return part
    solid = np.asarray(part.image.convert("RGBA").getchannel("A")) > 127

    def solid_at(uvs: np.ndarray) -> np.ndarray:
        column, row = np.moveaxis((np.nan_to_num(uvs) % 1 * solid.shape[::-1]).astype(int), -1, 0)
        return solid[row.clip(max=solid.shape[0] - 1), column.clip(max=solid.shape[1] - 1)]

    if solid_at(part.uvs).all() and solid_at(part.uvs[part.triangles].mean(1)).all():
        return part
    columns = np.hstack([part.vertices, part.uvs, *([] if part.colours is None else [part.colours])])
    triangles = part.triangles
    while len(triangles) * 4 <= _CUT_OUT_FACES:
        columns, triangles = subdivide(columns, triangles)[:2]
    vertices, uvs, colours = np.split(columns, [3, 5], 1)
    triangles = triangles[solid_at(uvs[triangles].mean(1))]
    return replace(
        part, vertices=vertices, triangles=triangles, uvs=uvs, colours=colours if colours.size else None
    )


def _atlas(parts: list[Part]) -> tuple[torch.Tensor, torch.Tensor]:
    """Lays the parts' images out in a grid. Gives the UVs [V,2] and the texture [H,W,3]."""
    images = {id(part.image): part.image or Image.new("RGB", (1, 1), "white") for part in parts}
    across = math.ceil(math.sqrt(len(images)))
    down = math.ceil(len(images) / across)
    side = min(max(max(image.size) for image in images.values()), _ATLAS_SIZE // across)
    page, corners = Image.new("RGB", (across * side, down * side)), {}
    for number, (key, image) in enumerate(images.items()):
        corners[key] = (number % across * side, number // across * side)
        page.paste(image.convert("RGB").resize((side, side), Image.Resampling.LANCZOS), corners[key])

    placed = []
    for part in parts:
        uvs = np.full((len(part.vertices), 2), 0.5) if part.uvs is None else np.nan_to_num(part.uvs)
        uvs = uvs - np.floor(np.median(uvs, axis=0))  # a part that lies in another tile
        uvs = np.where(np.abs(uvs - 0.5) > 0.51, uvs % 1, uvs)
        placed.append(((uvs * side).clip(0.5, side - 0.5) + corners[id(part.image)]) / page.size)
    return torch.from_numpy(np.concatenate(placed)).float(), torch.from_numpy(np.array(page)) / 255
