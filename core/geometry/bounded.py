"""A small quadratic programme with bounds."""

import torch
from torch import Tensor


def bounded_minimum(curvature: Tensor, slope: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The x [N] between `low` <= 0 and `high` >= 0 that makes `x.curvature.x / 2 + slope.x` least.

    A primal-dual active set: it holds what passes a bound, and frees what then pulls away from it.
    """
    at_low, at_high = (low == 0) & (slope > 0), (high == 0) & (slope < 0)
    for _ in range(20):
        free = ~(at_low | at_high)
        x = torch.where(at_low, low, torch.where(at_high, high, 0))
        x[free] = torch.linalg.solve(curvature[free][:, free], -(slope + curvature @ x)[free])
        force = slope + curvature @ x
        now_low, now_high = (at_low & (force > 0)) | (x < low), (at_high & (force < 0)) | (x > high)
        if now_low.equal(at_low) and now_high.equal(at_high):
            break
        at_low, at_high = now_low, now_high
    return x.clamp(low, high)
