"""Poisson fusion written out as a sparse linear system, straight from its definition in docs/fuse.md."""

import numpy as np
import torch
from scipy import ndimage, sparse
from torch import Tensor


def random_problem(
    size: tuple[int, int], seed: int, soft: bool = False, share: float = 0.35
) -> tuple[Tensor, ...]:
    """A grainy source and base of different tints, and a ragged mask with holes over `share` of them."""
    rng = np.random.default_rng(seed)

    def clouds(channels: int, cells: int) -> np.ndarray:
        coarse = rng.standard_normal((cells, cells, channels))
        return ndimage.zoom(coarse, (size[0] / cells, size[1] / cells, 1), order=1)

    source, base = (
        (tint + 0.05 * clouds(3, 6) + 0.02 * rng.standard_normal((*size, 3))).clip(0, 1)
        for tint in (0.6, 0.4)
    )
    y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in size), indexing="ij")
    height = 0.1 * clouds(1, 24)[..., 0] - np.hypot(x, y)
    height -= np.quantile(height, 1 - share)
    mask = (height / 0.2).clip(0, 1) if soft else height > 0
    return tuple(torch.tensor(image, dtype=torch.float32) for image in (source, mask, base))


def linear_system(
    source: Tensor,
    mask: Tensor,
    base: Tensor,
    keep_colour: float,
    covered: Tensor | None = None,
    seams: Tensor | None = None,
) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray]:
    """The matrix, the right-hand sides [N,3] and which texels they are for. The result is base + solution."""
    index = np.arange(mask.numel()).reshape(mask.shape)
    pairs = np.concatenate(
        [
            np.stack([a.ravel(), b.ravel()], 1)
            for a, b in ((index[:, :-1], index[:, 1:]), (index[:-1], index[1:]))
        ]
    )
    m = mask.double().numpy().ravel()
    if covered is not None:
        m = m * covered.numpy().ravel()
        pairs = pairs[covered.numpy().ravel()[pairs].all(1)]
    free = m > 1e-3
    m = m * free
    pairs = pairs[free[pairs].any(1)]
    theirs = base.double().numpy().reshape(-1, 3)
    difference = source.double().numpy().reshape(-1, 3) - theirs
    steps = difference[pairs[:, 1]] - difference[pairs[:, 0]]
    if seams is not None:
        ends = seams.numpy()
        pairs, steps = (
            np.concatenate([pairs, ends]),
            np.concatenate([steps, theirs[ends[:, 0]] - theirs[ends[:, 1]]]),
        )
    rows = np.repeat(np.arange(len(pairs)), 2)
    gradient = sparse.csc_matrix(
        (np.tile([-1.0, 1.0], len(pairs)), (rows, pairs.ravel())), (len(pairs), len(m))
    )
    gradient = gradient[:, free]
    reach = max(mask.shape) / 64
    to_base, to_source = (1 - m[free]) ** 2 / m[free] / reach**2, keep_colour**2 * m[free] / reach**2
    matrix = (gradient.T @ gradient + sparse.diags(to_base + to_source)).tocsr()
    load = gradient.T @ (m[pairs].min(1, keepdims=True) * steps) + to_source[:, None] * difference[free]
    return matrix, load, free


def with_solution(base: Tensor, free: np.ndarray, solution: np.ndarray) -> Tensor:
    result = base.double().numpy().reshape(-1, 3)
    result[free] += solution
    return torch.tensor(result.clip(0, 1)).view(base.shape)


def exact_fuse(
    source: Tensor,
    mask: Tensor,
    base: Tensor,
    keep_colour: float,
    covered: Tensor | None = None,
    seams: Tensor | None = None,
) -> Tensor:
    matrix, load, free = linear_system(source, mask, base, keep_colour, covered, seams)
    return with_solution(base, free, sparse.linalg.splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve(load))
