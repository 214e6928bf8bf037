"""Adam on one code, plain or watchful."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..progress import Progress
from .schedules import Phase

_PREVIEW_EVERY = 10
_GAIN = 0.005  # the share by which the loss must fall to count as progress
_OVERSHOOT = 1.1  # times the least loss so far

Measure = Callable[[Tensor], tuple[Tensor, Tensor]]  # from a code to its loss and its texture


def descend(start: Tensor, measure: Measure, phase: Phase, progress: Progress) -> Tensor:
    """The code that `phase` reaches from `start`."""
    code = start.detach().clone().requires_grad_()

    def loss_at(step: int) -> float:
        """Leaves the gradient in `code`."""
        loss, texture = measure(code)
        if not math.isfinite(value := loss.item()):
            raise AvatarTexError("The optimisation gave values that are not numbers. Check the model's file.")
        progress(step / phase.steps, None if step % _PREVIEW_EVERY else texture.detach().clamp(0, 1))
        (code.grad,) = torch.autograd.grad(loss, code)
        return value

    if phase.patience:
        return _watchful(code, loss_at, phase)
    adam = torch.optim.Adam([code], phase.rate)
    for step in range(phase.steps):
        loss_at(step)
        adam.step()
    return code.detach()


def _watchful(code: Tensor, loss_at: Callable[[int], float], phase: Phase) -> Tensor:
    """Large steps. Generators differ widely in how large they may be, so an overshoot is taken back."""
    adam, rate = torch.optim.Adam([code], betas=(0.7, 0.99)), phase.rate
    best, slope, least, stalled = code, code.grad, math.inf, 0
    for step in range(phase.steps):
        value = loss_at(step)
        overshot = value > least * _OVERSHOOT  # which says nothing of how much is left to gain
        stalled = 0 if value < least * (1 - _GAIN) else stalled + (not overshot)
        if value < least:
            best, slope, least = code.detach().clone(), code.grad, value
        else:
            rate /= 2
        if stalled == phase.patience:
            break
        if overshot:
            code.detach().copy_(best)
            code.grad = slope
            adam.state.clear()
        adam.param_groups[0]["lr"] = rate * (1 - step / phase.steps)
        adam.step()
    return best
