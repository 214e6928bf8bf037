"""The user's pins, applied to landmarks."""

import torch
from safetensors import safe_open
from torch import Tensor

from ..formats.pins import PIN_LANDMARKS, Pins, pins_for
from .landmarks import MARGIN, face_square
from .models import PARSER_FILE
from .warp import follow

Pinned = dict[int, tuple[float, float]]


def pinned_landmarks(pins: Pins | None, image: Tensor) -> Pinned:
    """The pins that belong to `image` [H,W,3], by landmark."""
    own = pins_for(pins or (), image)
    return {PIN_LANDMARKS[name]: xy for name, xy in own.points.items()} if own else {}


def starting_points(image: Tensor) -> dict[str, tuple[float, float]]:
    """Where an editor first shows each pin when no face is found: a mean face in the middle."""
    with safe_open(PARSER_FILE, "pt") as file:
        shape = file.get_tensor("mean_face")[:, :2].float()
    height, width = image.shape[:2]
    points = (shape - shape.mean(0)) * min(height, width) / 4.5 + torch.tensor([width, height]) / 2
    return {name: (float(points[n, 0]), float(points[n, 1])) for name, n in PIN_LANDMARKS.items()}


def pins_suffice(pinned: Pinned) -> bool:
    """Whether the pins place a face by themselves: at least three, and not in a line."""
    if len(pinned) < 3:
        return False
    points = torch.tensor(list(pinned.values()), dtype=torch.float32)
    long, short = torch.linalg.svdvals(points - points.mean(0)).tolist()
    return short > max(0.05 * long, 1)


def pins_belong(pinned: Pinned, points: Tensor) -> bool:
    """Whether the pins correct the face at `points` [478,2], rather than mark another."""
    misses = (points.new_tensor(list(pinned.values())) - points[list(pinned)]).norm(dim=1)
    return float(misses.median()) < 0.4 * face_square(points).side / MARGIN


def apply_pins(points: Tensor, pinned: Pinned, mean_face: Tensor) -> Tensor:
    """Bends `points` [478,2] onto the pins. The handles that the user left alone stay where they are."""
    handles = list(PIN_LANDMARKS.values())
    targets = points.clone()
    targets[list(pinned)] = points.new_tensor(list(pinned.values()))
    return follow(points, handles, targets[handles], mean_face)
