"""Which points a picture of a mesh shows."""

from torch import Tensor


def unoccluded(points: Tensor, depth: Tensor, tolerance: float) -> Tensor:
    """Whether projected `points` [N,3] are in the picture and at most `tolerance` behind `depth` [H,W]."""
    height, width = depth.shape
    column, row = points[:, :2].floor().long().unbind(1)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    return inside & (points[:, 2] <= depth[row.clamp(0, height - 1), column.clamp(0, width - 1)] + tolerance)
