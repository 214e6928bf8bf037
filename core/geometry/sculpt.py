"""A closed mesh from four normal maps, and its colours from four views.

The views are orthographic and span -1..1: from the front, the subject's left, behind and the right.
Each round moves every vertex along its normal, by one sparse least-squares solve: edges should lie
square to the normals that the maps show there, and outlines should lie on those of the masks.
"""

import math

import numpy as np
import torch
from scipy import ndimage, sparse
from torch import Tensor

from ..devices import moved
from ..errors import AvatarTexError
from ..pixels import blur, erode, resize, sample, smoothstep
from ..progress import Progress, silent
from ..render.camera import Camera
from ..render.differentiable import antialias
from ..render.raster import Fragments, rasterize
from ..render.visibility import unoccluded
from .mesh import edges, face_normals, laplacian, vertex_normals
from .remesh import remesh
from .solve import factor

# Edge length, side of the maps in pixels, rounds: coarse, then fine.
_LEVELS = ((0.08, 128, 10), (0.05, 192, 12), (0.03, 256, 12), (0.018, 384, 6), (0.012, 512, 4))
_MOST_AREA = 16
_TAUT = 0.5
_GAP = 0.008  # of a map's width: notches up to twice as wide are filled
# The front is the portrait itself, and the back mirrors its outline; the sides are the most invented.
_NORMAL_TRUST = (2.0, 0.8, 1.0, 0.8)
_COLOUR_TRUST = (2.0, 0.2, 1.0, 0.2)


def four_cameras(size: int, device: torch.device | str = "cpu") -> list[Camera]:
    centre = torch.zeros(3, device=device)
    return [
        Camera.orbit(centre, 1, (size, size), yaw, distance=3, perspective=False) for yaw in (0, 90, 180, 270)
    ]


def sculpt(
    normals: Tensor, masks: Tensor, finest: float = 0, progress: Progress = silent
) -> tuple[Tensor, Tensor]:
    """Vertices and triangles from `normals` [4,S,S,3], each in its camera's frame, and `masks` [4,S,S].

    It stops refining before its edges get shorter than `finest`. Only drawing runs on the maps' device.
    """
    if (masks > 0.5).flatten(1).float().mean(1).min() < 0.01:
        raise AvatarTexError("One of the four views is empty, so no mesh can be made. Try another seed.")
    vertices, triangles = _first_guess(masks.cpu())
    levels = [level for level in _LEVELS if level[0] >= finest]
    costs = np.cumsum([0] + [rounds / length for length, _, rounds in levels])
    for done, (length, size, rounds) in zip(costs, levels, strict=False):
        maps = [
            _prepared(*view, size)
            for view in zip(normals, masks, four_cameras(size, masks.device), strict=True)
        ]
        for step in range(rounds):
            # Maps that describe no surface would crumple it, and its area would grow without end.
            area = float(face_normals(vertices, triangles).norm(dim=1).sum()) / 2
            vertices, triangles = remesh(vertices, triangles, length * max(area / _MOST_AREA, 1) ** 0.5)
            vertices = _improve(vertices, triangles, maps, length)
            progress(float((done + (step + 1) / length) / costs[-1]))
    return vertices, triangles


def paint(vertices: Tensor, triangles: Tensor, views: list[Tensor], masks: Tensor) -> Tensor:
    """Vertex colours [V,3] from four `views` [H,W,3]. What none shows takes its neighbours' colour."""
    normals = vertex_normals(vertices, triangles)
    total, weight = torch.zeros_like(vertices), torch.zeros(len(vertices))
    cameras = four_cameras(masks.shape[1])
    for view, mask, camera, trust in zip(views, masks.cpu(), cameras, _COLOUR_TRUST, strict=True):
        points = camera.project(vertices)
        uv = points[:, :2] / camera.size[0]
        seen = unoccluded(points, rasterize(points[triangles], camera.size).depth, 0.02)
        inside = sample(erode(mask, 2)[..., None], uv)[:, 0]  # the rim is mixed with the background
        own = trust * seen * inside * ((normals @ camera.rotation[2] - 0.2).clamp(min=0)) ** 2
        total, weight = total + sample(view.cpu(), uv) * own[:, None], weight + own
    system = sparse.diags(weight.numpy() + 1e-9) + 1e-3 * laplacian(triangles, len(vertices))
    return torch.from_numpy(factor(system).solve(total.double().numpy())).float().clamp(0, 1)


def _first_guess(masks: Tensor, rows: int = 32, around: int = 64) -> tuple[Tensor, Tensor]:
    """A stack of ellipses, each as wide as the front view and as deep as the side view in its row."""
    size = masks.shape[1]
    front, side = (masks[0] > 0.5), (masks[1] > 0.5) | (masks[3] > 0.5).flip(1)
    filled = (front.any(1) & side.any(1)).nonzero()[:, 0]
    if len(filled) < size / 16:
        raise AvatarTexError("The front and side views show different things. Try another seed.")
    chosen = filled[torch.linspace(1, len(filled) - 2, rows).long()]
    place = (torch.arange(size) + 0.5) * 2 / size - 1
    angle = torch.arange(around) * 2 * math.pi / around

    def ring(mask: Tensor, wave: Tensor) -> Tensor:
        low, high = place.where(mask[chosen], 1).amin(1), place.where(mask[chosen], -1).amax(1)
        return low[:, None].lerp(high[:, None], wave / 2 + 0.5)

    x, z = ring(front, angle.sin()), ring(side.flip(1), angle.cos())
    rings = torch.stack([x, -place[chosen, None].expand_as(x), z], -1)
    vertices = torch.cat([rings.flatten(0, 1), rings[[0, -1]].mean(1)])
    grid = torch.arange(rows * around).view(rows, around)
    grid = torch.cat(
        [torch.full_like(grid[:1], rows * around), grid, torch.full_like(grid[:1], rows * around + 1)]
    )
    a, b, c, d = grid[:-1], grid[1:], grid[1:].roll(-1, 1), grid[:-1].roll(-1, 1)
    triangles = torch.cat([torch.stack([a, b, c], -1)[:-1], torch.stack([a, c, d], -1)[1:]]).view(-1, 3)
    for _ in range(6):
        vertices, triangles = remesh(vertices, triangles, _LEVELS[0][0])
    return vertices, triangles


def _prepared(normals: Tensor, mask: Tensor, camera: Camera, size: int) -> tuple[Camera, Tensor, Tensor]:
    """The camera, world normals [S,S,3] that fade to 0 outside the mask, and the distance to it [S,S]."""
    # The mesh has no holes, and would crumple if it were led into a gap between two locks of hair.
    gap = _GAP * len(mask)
    near = ndimage.binary_fill_holes(ndimage.distance_transform_edt((mask <= 0.5).cpu().numpy()) <= gap)
    inside = (ndimage.distance_transform_edt(near) > gap) | (mask > 0.5).cpu().numpy()
    pixels = np.where(
        inside, 0.5 - ndimage.distance_transform_edt(inside), ndimage.distance_transform_edt(~inside) - 0.5
    )
    distance = blur(torch.from_numpy(pixels).float()[..., None] * 2 / len(mask), 0.7)
    world = (normals * smoothstep(0.5, 1, mask)[..., None]) @ camera.rotation
    return camera, resize(world, (size, size)), resize(distance, (size, size))[..., 0].to(mask.device)


def _improve(
    vertices: Tensor, triangles: Tensor, maps: list[tuple[Camera, Tensor, Tensor]], length: float
) -> Tensor:
    """One round."""
    normals = vertex_normals(vertices, triangles)
    on_device = moved((vertices, triangles, normals), maps[0][1].device)
    observed = [_observe(*on_device, view, length) for view in maps]
    wanted = sum(trust * seen[0] for trust, seen in zip(_NORMAL_TRUST, observed, strict=True))
    pull, hold, shown = (torch.stack([seen[k] for seen in observed]).sum(0) for k in (1, 2, 3))

    # Where no view looks, the surface is asked only to be smooth.
    ends = edges(triangles)[0]
    smooth = torch.nn.functional.normalize(
        normals.index_add(0, ends.flatten(), normals[ends.flip(1).flatten()])
    )
    # What no view shows is drawn taut, or a fold inside the head would grow into a bubble.
    bulge = normals.new_zeros(len(vertices)).index_add(
        0, ends.flatten(), ((vertices[ends.flip(1)] - vertices[ends]) * normals[ends]).sum(-1).flatten()
    )
    pull = pull + _TAUT * bulge * (shown == 0)
    wanted = (wanted + 0.05 * smooth)[ends].sum(1)
    weight, wanted = wanted.norm(dim=1).clamp(max=2), torch.nn.functional.normalize(wanted)
    slope = ((vertices[ends[:, 1]] - vertices[ends[:, 0]]) * wanted).sum(1)
    # Maps are least to be believed where they are steepest to the mesh: mostly at hidden steps.
    weight = weight / (1 + (slope / (0.4 * length)) ** 2)
    lever = (normals[ends] * wanted[:, None]).sum(-1).clamp(min=0.5) * torch.tensor([-1, 1])

    rows = np.arange(len(ends)).repeat(2)
    change = sparse.csr_matrix(
        (lever.flatten().numpy(), (rows, ends.flatten().numpy())), (len(ends), len(vertices))
    )
    weighted = change.T @ sparse.diags(weight.numpy())
    system = weighted @ change + sparse.diags(hold.numpy() + 2 * length**2)
    step = factor(system).solve((pull.numpy() - weighted @ slope.numpy()).astype(np.float64))
    return vertices + normals * torch.from_numpy(step).float().clamp(-length, length)[:, None] * 0.8


def _observe(
    vertices: Tensor, triangles: Tensor, normals: Tensor, view: tuple[Camera, Tensor, Tensor], length: float
) -> tuple[Tensor, ...]:
    """What one view asks for: weighted normals [V,3], and steps, their weights and what it settles [V]."""
    camera, normal_map, distance = view
    points = camera.project(vertices)
    fragments = rasterize(points[triangles], camera.size)
    uv = points[:, :2] / camera.size[0]
    shown = sample(normal_map, uv)
    facing = (normals @ camera.rotation[2]).minimum(shown @ camera.rotation[2] + 0.3).clamp(min=0)
    seen = unoccluded(points, fragments.depth, length)
    wanted = shown * (facing**2 * seen)[:, None]

    motion = camera.project(vertices + normals) - points
    outline, overshoot = _outline(points, triangles, motion, fragments, distance)
    scale = 2 / (length * camera.focal**2)  # from pixels swept per unit of motion to edges of outline

    # What lies outside the mask heads for it, whichever way it faces.
    here, ahead = sample(distance[..., None], torch.stack([uv, uv + motion[:, :2] * 0.01 / len(distance)]))[
        ..., 0
    ]
    rise = (ahead - here) / 0.01 * (here > 0)
    # Where the inside shows, a thin part has passed through itself, or is about to: it swells again.
    thin = (unoccluded(points, fragments.depth, 0.4 * length) & (normals @ camera.rotation[2] < -0.4)).float()
    pull = -overshoot * scale - here * rise + thin * length
    hold = outline.clamp(min=0) * scale + rise**2 + 2 * thin
    return wanted.cpu(), pull.cpu(), hold.cpu(), (seen | (here > -2 * length)).float().cpu()


def _outline(
    points: Tensor, triangles: Tensor, motion: Tensor, fragments: Fragments, distance: Tensor
) -> tuple[Tensor, Tensor]:
    """How much outline [V] each point carries along its `motion`, and that times its `distance` [V]."""
    with torch.inference_mode(False), torch.enable_grad():
        step = points.new_zeros(len(points), 1).requires_grad_()
        shifted = points.clone() + step * motion.clone()
        cover = antialias(fragments.covered[..., None].float(), fragments, shifted, triangles.clone())[..., 0]
        weights = torch.ones_like(cover), distance.clone()
        length, overshoot = (
            torch.autograd.grad(cover, step, weight, retain_graph=True)[0][:, 0] for weight in weights
        )
    return length, overshoot * (length > 0)
