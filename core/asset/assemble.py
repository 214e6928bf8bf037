"""From a fitted head and its texture to the finished asset."""

from dataclasses import replace

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..geometry.expression import expression_offsets, posed, sealed
from ..geometry.eyeball import eyeballs, turned
from ..geometry.tuck import tucked
from ..head import Head
from ..progress import Progress, silent
from ..texture.atlas import atlas
from .asset import Asset, Map, Material
from .eyes import Sight, aims, paint_eyes, sights
from .finish import Finish
from .inside import paint_inside
from .rig import normals_and_morphs, skeleton
from .skin import normal_map, roughness_map, tangents
from .topology import MATERIAL_PARTS, topology

_ROUGHNESS = {"eyes": 0.12, "sockets": 0.45, "mouth": 0.4}


@torch.no_grad()
def assemble(head: Head, texture: Tensor, finish: Finish | None = None, progress: Progress = silent) -> Asset:
    """Gives `head` its skin `texture` [S,S,3], eyes, mouth, materials, expressions and skeleton."""
    finish = finish or Finish()
    _check(texture)
    template, layout = head.template, topology(head.template, finish.mesh == "light")
    keep = finish.expression == "keep" and bool(head.views)

    vertices = tucked(template, head.vertices)
    if keep:
        # This becomes the rest shape, so that a blink from there still just closes the lids.
        vertices = vertices + (posed(head, head.views[0]) - head.vertices)
    resting = replace(head, vertices=sealed(template, vertices))
    offsets, vertices = expression_offsets(resting), resting.vertices.clone()
    balls = eyeballs(template, head.vertices)
    seen = sights(head, balls, first_view=keep)
    for part, towards in aims(head, balls, seen, keep).items():
        vertices[balls[part].vertex] = balls[part].to_world(turned(balls[part].local, towards))
    bones = skeleton(template, vertices, balls, layout.kept)
    progress(0.2)

    if len(layout.kept) < len(vertices):
        vertices, offsets = vertices[layout.kept], offsets[:, layout.kept]
    normals, morphs = normals_and_morphs(vertices, layout.triangles, offsets, layout.lining)
    progress(0.5)

    drawn = bool(head.views) and head.views[0].face.stylized > 0.5
    unlit = finish.material == "unlit" or (finish.material == "auto" and drawn)
    texture = atlas(template, len(texture)).pad(texture)
    materials = {name: _material(name, head, texture, seen, keep, unlit) for name in layout.surfaces}
    progress(1)
    return Asset(
        vertices,
        normals,
        layout.surfaces,
        materials,
        tangents(layout.surfaces["skin"], vertices, normals),
        dict(zip(template.expression_names, morphs, strict=True)),
        bones,
        head.views[0].camera if head.views else None,
        layout.extras,
    )


def _check(texture: Tensor) -> None:
    if texture.ndim != 3 or texture.shape[0] != texture.shape[1] or texture.shape[2] != 3:
        raise AvatarTexError(
            f"A head's texture is a square RGB picture, but this one has the shape {tuple(texture.shape)}. "
            "Give the finished texture, not the portrait."
        )
    if not texture.sum().isfinite():
        raise AvatarTexError("The texture holds values that are not numbers. Check the step that made it.")


def _material(
    name: str, head: Head, texture: Tensor, seen: dict[str, Sight], keep: bool, unlit: bool
) -> Material:
    if name == "skin":
        colour = Map.of("texture", texture)
        if unlit:
            return Material(name, colour, 1.0, unlit=True)
        return Material(name, colour, roughness_map(head.template), normal_map(texture))
    if name == "eyes":
        pictures = paint_eyes(seen, min(max(len(texture) // 4, 128), 1024), keep, texture.device)
    else:
        pictures = {part: paint_inside(head.template, part, texture) for part in MATERIAL_PARTS[name]}
    colour = Map.of(name, torch.cat([pictures[part] for part in MATERIAL_PARTS[name]], 1))
    return Material(name, colour, 1.0 if unlit else _ROUGHNESS[name], unlit=unlit)
