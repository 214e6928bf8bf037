"""Makes all landmarks follow a few."""

import torch
from torch import Tensor

from . import numbering

_SMOOTHNESS = 1.4  # 1 leaves a crease at each leader; 2 overshoots between lips that part


def follow(points: Tensor, leaders: list[int], targets: Tensor, mean_face: Tensor) -> Tensor:
    """Moves `points` [478,2] so that `leaders` land on `targets` [K,2] and the rest go smoothly along.

    Neighbours are those of `mean_face` [478,3], so that a turn or shut eyes change nothing. Irises do
    not drag the skin, and move only with their own leaders.
    """
    moves = torch.zeros_like(points)
    moves[leaders] = targets - points[leaders]
    on_skin = [number for number in leaders if number < numbering.ON_SKIN]
    shape = mean_face.cpu()
    kernel = (shape[: numbering.ON_SKIN, None] - shape[on_skin]).norm(dim=-1) ** _SMOOTHNESS
    basis = torch.cat([kernel, torch.ones(len(kernel), 1)], 1)
    balance = torch.cat([torch.ones(len(on_skin)), torch.zeros(1)])
    shares = basis @ torch.linalg.inv(torch.cat([basis[on_skin], balance[None]]))[:, :-1]
    moves[: numbering.ON_SKIN] = shares.to(points.device) @ moves[on_skin]
    for centre, *rim in numbering.IRIS.values():
        moves[[number for number in rim if number not in leaders]] = moves[centre].clone()
    moved = points + moves
    moved[leaders] = targets
    return moved


def place_mean_face(leaders: list[int], targets: Tensor, mean_face: Tensor) -> Tensor:
    """The mean face [478,2], turned and bent so that `leaders` land on `targets` [K,2]."""
    shape, wanted = mean_face.cpu() - mean_face.cpu()[leaders].mean(0), targets.cpu() - targets.cpu().mean(0)
    known = shape[leaders]
    # A similarity first, then as much turn and stretch as the leaders give evidence for.
    flat, goal = (torch.view_as_complex(xy.contiguous()) for xy in (known[:, :2], wanted))
    factor = (flat.conj() * goal).sum() / flat.abs().square().sum()
    placed = torch.view_as_real(torch.view_as_complex(shape[:, :2].contiguous()) * factor)
    linear = torch.linalg.solve(known.T @ known + 0.2 * torch.eye(3), known.T @ (wanted - placed[leaders]))
    return follow((placed + shape @ linear).to(targets.device) + targets.mean(0), leaders, targets, mean_face)
