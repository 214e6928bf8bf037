"""Transfer Texture: from one template's UV layout to another's."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from ..devices import moved
from ..face import numbering
from ..geometry.locate import head_centre
from ..geometry.mesh import face_normals, vertex_normals
from ..geometry.nearest import Finder
from ..geometry.nicp import Marks
from ..geometry.similarity import similarity
from ..geometry.surface import Surface
from ..geometry.target import outside
from ..geometry.template import Template
from ..geometry.wrap import wrap
from ..pixels import resize, sample, smoothstep, spread
from ..progress import Progress, silent
from .atlas import atlas


def transfer_texture(
    textures: Tensor, source: Template, target: Template, size: int, progress: Progress = silent
) -> tuple[Tensor, Tensor]:
    """`textures` [N,S,S,3] of `source` in the layout of `target`, [N,size,size,3].

    The mask [size,size] is 1 where the source has that skin. The rest is filled smoothly.
    """
    source, target, device = moved(source, "cpu"), moved(target, "cpu"), textures.device
    layout = atlas(target, size)
    if source.layout == target.layout:
        return torch.stack(
            [resize(texture, (size, size)) for texture in textures]
        ), layout.covered.float().to(device)
    progress(0.0)
    uvs, found = _source_of_texels(source, target, size)
    results = []
    for number, texture in enumerate(textures.cpu()):
        progress(0.8 + 0.2 * number / len(textures))
        side = min(len(texture), 2 * size)  # any finer, and bilinear reading would alias
        padded = resize(atlas(source, len(texture)).pad(texture), (side, side))
        results.append(layout.pad(spread(sample(padded, uvs), found)))
    return torch.stack(results).to(device), found.to(device)


@lru_cache(maxsize=1)
def _source_of_texels(source: Template, target: Template, size: int) -> tuple[Tensor, Tensor]:
    """For each of the target's texels, the source's UV [S,S,2] and whether it has one [S,S]."""
    layout, skin = atlas(target, size), source.faces_of("skin")
    finder = Finder(_wrapped(source, target), source.triangles[skin])
    source_uvs, normals = source.triangle_uvs[skin], vertex_normals(target.vertices, layout.triangles)

    def look_up(points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        """The UV and the distance [N,3], and the triangle [N]."""
        faces, weights = finder.find(points, functional.normalize(normals))
        places, uvs = (
            (corners * weights[..., None]).sum(1)
            for corners in (finder.vertices[finder.triangles[faces]], source_uvs[faces])
        )
        return torch.cat([uvs, (places - points).norm(dim=1, keepdim=True)], 1), faces

    values, faces = look_up(target.vertices, normals)
    baked = layout.bake(values).flatten(0, 1)

    # Across a seam of the source, UVs cannot be blended from the corners: there each texel is looked up.
    uv_areas = torch.linalg.det(source_uvs[:, 1:] - source_uvs[:, :1]).abs()
    density = (uv_areas / face_normals(finder.vertices, finder.triangles).norm(dim=1).clamp(min=1e-12)).sqrt()
    in_uv, in_space = (
        (corners - corners.roll(1, 1)).norm(dim=-1)
        for corners in (values[layout.triangles, :2], target.vertices[layout.triangles])
    )
    torn = (in_uv > 2 * (in_space + 0.0005) * density[faces][layout.triangles].amin(1, keepdim=True)).any(1)
    texels = (torn[layout.fragments.face] & layout.covered).flatten().nonzero()[:, 0]
    if len(texels):
        baked[texels] = look_up(layout.bake_at(target.vertices, texels), layout.bake_at(normals, texels))[0]
    baked = baked.view(size, size, 3)
    return baked[..., :2], smoothstep(0.012, 0.006, baked[..., 2]) * layout.covered


def _wrapped(source: Template, target: Template) -> Tensor:
    """The source's vertices [V,3] on the target's skin."""
    anchors = source.landmarks[: numbering.ON_SKIN]
    places = target.landmarks[: numbering.ON_SKIN].on(target.vertices)
    start = similarity(anchors.on(source.vertices), places, torch.ones(len(places)))(source.vertices)
    skin = Surface(target.vertices, target.triangles[target.faces_of("skin")])
    marks = Marks(anchors, places, torch.full_like(places, 0.0005))
    return wrap(source, start, outside(skin, head_centre(target)), marks)
