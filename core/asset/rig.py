"""What makes the head move: its morph targets and its skeleton."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..geometry.eyeball import Eyeball
from ..geometry.mesh import face_normals
from ..geometry.template import Template
from ..pixels import smoothstep
from .asset import Bone, Morph

# Smaller changes cannot be seen, and would be half of the file.
_STILL = 2e-4  # metres
_UNTURNED = 0.06  # radians


def normals_and_morphs(
    vertices: Tensor, triangles: Tensor, offsets: Tensor, lining: Tensor
) -> tuple[Tensor, list[Morph]]:
    """Smooth normals [V,3], and each of `offsets` [E,V,3] with the change that it makes to them.

    The `lining` [V] of lids and mouth is dark or hidden, so its normals stay as they are.
    """
    faces = face_normals(vertices, triangles)
    sums = _added(torch.zeros_like(vertices), triangles, faces)
    normals = _unit(sums)
    corners = triangles.T.contiguous()
    morphs = []
    for offset, moves in zip(offsets, torch.einsum("evc,evc->ev", offsets, offsets) > _STILL**2, strict=True):
        bent = (moves[corners[0]] | moves[corners[1]] | moves[corners[2]]).nonzero()[:, 0]
        vertex = moves.nonzero()[:, 0]
        move = _faded(offset[vertex], _STILL)
        moved = vertices.index_add(0, vertex, move)
        own = triangles[bent]
        changed = _added(sums.clone(), own, face_normals(moved, own) - faces[bent])
        turn = _faded(_unit(changed[vertex]) - normals[vertex], _UNTURNED) * ~lining[vertex, None]
        morphs.append(Morph(vertex, move, turn))
    return normals, morphs


def skeleton(
    template: Template, vertices: Tensor, balls: dict[str, Eyeball], kept: Tensor
) -> tuple[Bone, ...]:
    """Neck, head and eyes, with weights for the `kept` vertices; none if the template has no such joints."""
    if not {"neck", "head"} <= template.joints.keys():
        return ()
    on_head = _head_weights(template)
    on_neck, eyes = 1 - on_head, []
    for part, ball in balls.items():
        weights = torch.zeros_like(on_head).index_fill_(0, ball.vertex, 1)
        eyes.append(Bone(part, "head", ball.pivot(), weights[kept]))
        on_head, on_neck = on_head * (1 - weights), on_neck * (1 - weights)
    return (
        Bone("neck", None, template.joints["neck"] @ vertices, on_neck[kept]),
        Bone("head", "neck", template.joints["head"] @ vertices, on_head[kept]),
        *eyes,
    )


def _head_weights(template: Template) -> Tensor:
    """1 on skull and jaw, falling to 0 down the neck: [V]."""
    if "neck" in template.regions:
        return smoothstep(1, 0, template.regions["neck"])
    chin = template.landmarks[[numbering.CHIN]].on(template.vertices)[0]
    return smoothstep(-0.05, -0.01, template.vertices[:, 1] - chin[1])


def _faded(changes: Tensor, least: float) -> Tensor:
    """`changes` [N,3], brought smoothly to 0 as their length falls to `least`."""
    return changes * (changes.norm(dim=1, keepdim=True) / least - 1).clamp(0, 1)


def _added(sums: Tensor, triangles: Tensor, values: Tensor) -> Tensor:
    """Adds each triangle's `values` [F,3] to `sums` [V,3] at its corners."""
    for corner in triangles.T:
        sums.scatter_add_(0, corner[:, None].expand(-1, 3), values)
    return sums


def _unit(sums: Tensor) -> Tensor:
    return normalize(sums + sums.new_tensor([0, 0, 1e-15]), dim=1, eps=1e-20)  # glTF allows no zero normal
