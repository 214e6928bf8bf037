"""A head mesh as it might really come, and how near a fitted head is to the true one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import trimesh
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..core.geometry.mesh import vertex_normals
from ..core.geometry.remesh import split_edges
from ..core.geometry.sculpt import four_cameras, paint, sculpt
from ..core.geometry.similarity import Similarity
from ..core.geometry.surface import Surface, cells, checked, weld
from ..core.pixels import smoothstep
from ..core.render.surface import Drawing

# Each takes a life-size, upright head with its eyes at about y = 0.03. It gives the mesh, and how it moved.
Variant = Callable[[Surface], tuple[Surface, Similarity]]
UNMOVED = Similarity(torch.eye(3), 1, torch.zeros(3))


def turned(head: Surface, seed: int = 0) -> tuple[Surface, Similarity]:
    """At any angle, in millimetres and far from the origin."""
    rotation = torch.from_numpy(Rotation.random(random_state=seed).as_matrix()).float()
    move = Similarity(rotation, 1000, torch.tensor([2000.0, -700, 300]))
    return replace(head, vertices=move(head.vertices)), move


def z_up(head: Surface) -> tuple[Surface, Similarity]:
    """Tiny, bare and inside out as well."""
    move = Similarity(torch.tensor([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]), 0.01, torch.zeros(3))
    return Surface(move(head.vertices), head.triangles.flip(1)), move


def remeshed(head: Surface) -> tuple[Surface, Similarity]:
    """Bare, with uneven triangles of about 2 mm that share nothing with the original's."""
    fine = subdivided(head, 150_000)
    first, group = cells(fine.vertices + vertex_normals(fine.vertices, fine.triangles) * 0.001, 0.002)
    return checked(Surface(fine.vertices[first], group[fine.triangles])), UNMOVED


def with_hair(head: Surface) -> tuple[Surface, Similarity]:
    """Under a separate, lumpy shell of hair 12 mm thick, with a ball floating beside it."""
    bare = welded(head)
    offsets, scalp = _hair(bare)
    shell = replace(bare, vertices=bare.vertices + offsets).keeping((scalp > 0.5)[bare.triangles].all(1))
    ball = trimesh.creation.icosphere(1, 0.015).apply_translation([0.13, 0.02, 0.08])
    return _joined(
        head, shell, Surface(torch.tensor(ball.vertices).float(), torch.tensor(ball.faces))
    ), UNMOVED


def with_fused_hair(head: Surface, thickness: float = 0.012) -> tuple[Surface, Similarity]:
    """Hair and scalp are one surface, as on a generated mesh."""
    group = weld(head.vertices)[1]
    offsets, scalp = _hair(welded(head), thickness)
    vertices, shade = head.vertices + (offsets * scalp[:, None])[group], 1 - 0.75 * scalp[group, None]
    colours = shade * (torch.ones(3) if head.colours is None else head.colours)
    return replace(head, vertices=vertices, colours=colours if head.coloured else None), UNMOVED


def double_walled(head: Surface) -> tuple[Surface, Similarity]:
    """With a second wall inside, on a slab of shoulders."""
    bare = welded(head)
    middle = (bare.vertices.amax(0) + bare.vertices.amin(0)) / 2
    inner = Surface(middle + (bare.vertices - middle) * 0.85, bare.triangles.flip(1))
    slab = trimesh.creation.icosphere(3).apply_scale([0.23, 0.09, 0.11]).apply_translation([0, -0.21, -0.03])
    return _joined(
        head, inner, Surface(torch.tensor(slab.vertices).float(), torch.tensor(slab.faces))
    ), UNMOVED


def sculpted(head: Surface, size: int = 512, finest: float = 0) -> tuple[Surface, Similarity]:
    """What Unique3D's reconstruction makes of the head's true normal maps and views."""
    low, high = head.vertices.aminmax(dim=0)
    scale = 1.96 / float((high - low).max())
    move = Similarity(torch.eye(3), scale, -(low + high) / 2 * scale)
    drawings = [Drawing(replace(head, vertices=move(head.vertices)), each) for each in four_cameras(size)]
    normals = torch.stack([drawing.normals @ drawing.camera.rotation.T for drawing in drawings])
    masks = torch.stack([drawing.fragments.covered.float() for drawing in drawings])
    vertices, triangles = sculpt(normals, masks, finest)
    colours = paint(vertices, triangles, [drawing.colours for drawing in drawings], masks)
    return Surface(vertices, triangles, colours if head.coloured else None), move


VARIANTS: dict[str, Variant] = {
    "as it is": lambda head: (head, UNMOVED),
    "turned": turned,
    "Z up, bare": z_up,
    "re-meshed": remeshed,
    "hair shell": with_hair,
    "fused hair": with_fused_hair,
    "mass of hair": lambda head: with_fused_hair(head, 0.035),
    "double wall": double_walled,
    "sculpted": sculpted,
}


def welded(head: Surface) -> Surface:
    first, group = weld(head.vertices)
    return Surface(head.vertices[first], group[head.triangles])


def subdivided(head: Surface, faces: int) -> Surface:
    """Bare, with at least so many `faces`."""
    bare = welded(head)
    vertices, triangles = bare.vertices, bare.triangles
    while len(triangles) < faces:
        vertices, triangles = split_edges(vertices, triangles, 0)
    return Surface(vertices, triangles)


def distances(points: Tensor, surface: Surface) -> np.ndarray:
    """From each of `points` [N,3] to `surface`, in millimetres, by trimesh."""
    mesh = trimesh.Trimesh(surface.vertices * 1000, surface.triangles)
    return trimesh.proximity.closest_point(mesh, points.double().numpy() * 1000)[1]


def _hair(bare: Surface, thickness: float = 0.012) -> tuple[Tensor, Tensor]:
    """Offsets [V,3] from skin to hair, and where the scalp is [V]."""
    x, y, z = bare.vertices.unbind(1)
    outwards = torch.nn.functional.normalize(bare.vertices - torch.tensor([0, 0.03, -0.01]))
    lumps = 1 + 0.25 * (x * 150).sin() * (z * 110).sin()
    scalp = smoothstep(0.065, 0.075, y - 0.5 * z.clamp(max=0.06) - (z + 0.03).clamp(max=0))
    return outwards * thickness * lumps[:, None], scalp


def _joined(head: Surface, *others: Surface) -> Surface:
    """The others are dark."""
    colours = torch.ones_like(head.vertices) if head.colours is None else head.colours
    for other in others:
        colours = torch.cat([colours, torch.full_like(other.vertices, 0.25)])
        head = Surface(
            torch.cat([head.vertices, other.vertices]),
            torch.cat([head.triangles, other.triangles + len(head.vertices)]),
            colours if head.coloured else None,
            None if head.uvs is None else torch.cat([head.uvs, torch.full((len(other.vertices), 2), 0.5)]),
            head.texture,
        )
    return head
