"""Puts the eyes and the mouth's parts where a fitted skin needs them."""

from functools import lru_cache

import torch
from scipy.spatial import cKDTree
from torch import Tensor

from ..devices import moved
from ..face import numbering
from ..pixels import smoothstep
from .template import Template


def seat_parts(template: Template, vertices: Tensor) -> Tensor:
    """`vertices` [V,3] with all but the skin placed anew, and the lids laid on the eyeballs."""
    device, template = vertices.device, moved(template, "cpu")
    vertices = vertices.cpu().clone()
    inner, neighbours, weights = _nearest_skin(template)
    offsets = (vertices - template.vertices)[neighbours]
    vertices[inner] = template.vertices[inner] + (offsets * weights[..., None]).sum(1)
    teeth = template.vertices_of("teeth_upper", "teeth_lower", "tongue")
    if teeth.any():
        vertices[teeth] = _seated_teeth(template, vertices, teeth)
    for side in numbering.EYE:
        if template.vertices_of(f"eye_{side}").any():
            vertices = _with_eye_seated(template, vertices, side)
    return vertices.to(device)


@lru_cache(maxsize=2)
def _nearest_skin(template: Template) -> tuple[Tensor, Tensor, Tensor]:
    """The vertices off the skin [N], and the skin vertices [N,K] and weights [N,K] that each follows."""
    on_skin = template.vertices_of("skin")
    skin, inner = on_skin.nonzero()[:, 0], (~on_skin).nonzero()[:, 0]
    tree = cKDTree(template.vertices[skin].numpy())
    distance, nearest = map(torch.from_numpy, tree.query(template.vertices[inner].numpy(), 24))
    weights = (1 / (distance + 1e-5) - 0.98 / (distance[:, -1:] + 1e-5)).square().float()
    return inner, skin[nearest], weights / weights.sum(1, keepdim=True)


def _seated_teeth(template: Template, vertices: Tensor, teeth: Tensor) -> Tensor:
    """Both rows scaled as one to the mouth's width, and as far behind the lips as the template's."""
    before, after = (template.landmarks[numbering.MOUTH].on(each) for each in (template.vertices, vertices))
    scale = ((after[:, 0].max() - after[:, 0].min()) / (before[:, 0].max() - before[:, 0].min())).clamp(
        0.5, 1.1
    )
    rest = template.vertices[teeth]
    placed = after.mean(0) + (rest - before.mean(0)) * scale
    # A receding chin or a flat face would let them through.
    front = rest[:, 2] > rest[:, 2].quantile(0.5)
    placed[:, 2] += (vertices[teeth] - placed)[front, 2].quantile(0.05).clamp(max=0)
    return placed


def _with_eye_seated(template: Template, vertices: Tensor, side: str) -> Tensor:
    """Scales one ball to its lids. A huge eye gets a flattened ball, which stays inside the head."""
    ball, rest = template.vertices_of(f"eye_{side}"), template.vertices
    rest_centre = rest[ball].mean(0)
    radius = (rest[ball] - rest_centre).norm(dim=1).mean()
    before, after = (template.landmarks[numbering.EYE[side]].on(each) for each in (rest, vertices))
    wide, tall, _ = (after.amax(0) - after.amin(0)) / (before.amax(0) - before.amin(0))
    flatness = 1 - 0.45 * smoothstep(1.7, 2.6, tall)
    scale = torch.stack([wide, torch.maximum(wide, tall * 0.62), wide.clamp(max=1.1) * flatness])

    # The ball leans with the lids.
    flat = torch.nn.functional.pad(after[:, :2] - after[:, :2].mean(0), (0, 1), value=1)
    rise = after[:, 2] - (before[:, 2] - rest_centre[2]) * scale[2]
    lean = torch.linalg.solve(flat.T @ flat + torch.diag(torch.tensor([1e-4, 1e-3, 0])), flat.T @ rise)
    shape = torch.diag(scale)
    shape[2, :2] = lean[:2] * scale[:2]
    middle = (after.amax(0) + after.amin(0)) / 2
    centre = middle + (rest_centre - (before.amax(0) + before.amin(0)) / 2) * scale
    centre[2] = lean[2] + lean[:2] @ (centre[:2] - after[:, :2].mean(0))

    # In the ball's own frame, lids and socket keep the template's distance from it.
    rest_local = (rest - rest_centre) / radius
    reach = rest_local.norm(dim=1)
    local = (vertices - centre) @ torch.linalg.inv(shape).T / radius
    height = (reach.square() - local[:, :2].square().sum(1)).clamp(min=0.04).sqrt()
    in_front = smoothstep(0.15, 0.45, rest_local[:, 2]) * smoothstep(
        1.0, 0.8, local[:, :2].norm(dim=1) / reach
    )
    lid = smoothstep(1.45, 1.1, reach) * in_front * template.vertices_of("skin", "sockets")
    local[:, 2] = torch.lerp(local[:, 2], height, lid)
    near = template.vertices_of("skin", "sockets") & (reach < 2)
    local *= (reach.clamp(max=1.06) / local.norm(dim=1)).clamp(min=1)[:, None]
    ball = ball | (template.vertices_of("extras") & (reach < 1))  # such as an iris behind a cornea
    local[ball] = rest_local[ball]
    return torch.where((near | ball)[:, None], centre + local * radius @ shape.T, vertices)
