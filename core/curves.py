"""Functions of one variable."""

import torch
from torch import Tensor


def piecewise_linear(stops: Tensor, values: Tensor, x: Tensor) -> Tensor:
    """The line through `values` [N] at rising `stops` [N], level beyond its ends, at each `x` [...]."""
    after = torch.searchsorted(stops.contiguous(), x.contiguous()).clamp(1, len(stops) - 1)
    share = (x - stops[after - 1]) / (stops[after] - stops[after - 1]).clamp(min=1e-9)
    return values[after - 1].lerp(values[after], share.clamp(0, 1))
