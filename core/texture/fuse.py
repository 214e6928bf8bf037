"""Poisson fusion: one texture set into another with no visible edge.

The result is `base + v`, where `v` is 0 wherever the mask `m` is, and elsewhere minimises

    sum over neighbours  (difference of v - min(m) * difference of (source - base))^2
    + sum over texels    ((1 - m)^2 / m * v^2 + keep_colour^2 * m * (v - (source - base))^2) / reach^2

The first line takes the source's gradients as far as the mask trusts them. The second ties the
result to the base where the mask is low, and to the source's own colour where it is high.
"""

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..head import Head
from ..pixels import resize
from ..progress import Progress, share, silent
from .atlas import atlas
from .multigrid import Level, Network, solve
from .seams import seam_texels

KEEP_COLOUR = 1.0
REACH = 1 / 64  # of the texture's side: how far a difference in tint is spread, about 6 mm of skin
_UNTRUSTED = 1e-3
_TOLERANCE = 0.5 / 255  # of the last step; what remains after it is several times less
_TEXELS_AT_ONCE = 1 << 20


def poisson_fuse(
    source: Tensor,
    mask: Tensor,
    base: Tensor,
    head: Head | None = None,
    keep_colour: float = KEEP_COLOUR,
    progress: Progress = silent,
) -> Tensor:
    """Sets `source` [h,w,3] into `base` [H,W,3] as far as `mask` [h,w] trusts it: [H,W,3].

    At `keep_colour` 1 the source keeps its colours, and only a band along the mask's edge bends
    to meet the base; at 0 all of it takes the base's tint, as in a seamless clone. With a `head`,
    the result runs on across UV seams and its islands are padded.
    """
    _check(source, mask, base, head, keep_colour)
    size = (base.shape[0], base.shape[1])
    source, mask = resize(source, size), resize(mask[..., None], size)[..., 0].clamp(0, 1)
    if head is None:
        covered = torch.ones_like(mask, dtype=torch.bool)
        seams = mask.new_zeros(0, 2, dtype=torch.long)
    else:
        covered, seams = atlas(head.template, size[0]).covered, seam_texels(head.template, size[0])
    mask = mask * (covered & (mask > _UNTRUSTED))

    result = base.clone(memory_format=torch.contiguous_format)
    if mask.amax() > 0:
        window, seams = _window(mask, seams)
        # Large textures go a channel at a time, which takes a third of the memory.
        step = 3 if mask[window].numel() <= _TEXELS_AT_ONCE else 1
        problem = _Problem(mask[window], covered[window], seams, REACH * max(size), keep_colour, step)
        for first in range(0, 3, step):
            ours, theirs = (
                image[window][..., first : first + step].movedim(-1, 0) for image in (source, result)
            )
            theirs.copy_(problem.fuse(ours, theirs, share(progress, first / 3, (first + step) / 3)))
    progress(1)
    return result if head is None else atlas(head.template, size[0]).pad(result)


def _check(source: Tensor, mask: Tensor, base: Tensor, head: Head | None, keep_colour: float) -> None:
    if not 0 <= keep_colour <= 1:
        raise AvatarTexError(f"keep_colour is {keep_colour}. Choose 0 to 1.")
    if head is not None and base.shape[0] != base.shape[1]:
        raise AvatarTexError(
            f"The base is {base.shape[1]} x {base.shape[0]} px, but a head's texture is square. "
            "Give a texture of this head, or leave the head out."
        )
    for name, image in (("source", source), ("mask", mask), ("base", base)):
        if not image.sum().isfinite():
            raise AvatarTexError(
                f"The {name} holds values that are not numbers. Check the step that made it."
            )


def _window(mask: Tensor, seams: Tensor) -> tuple[tuple[slice, slice], Tensor]:
    """The box round the mask and its neighbours, and the seams that touch it, numbered in the box."""
    width = mask.shape[1]
    seams = seams[mask.flatten()[seams].amax(1) > 0]
    rows, columns = (
        torch.cat([mask.amax(1 - axis).nonzero()[:, 0], at.flatten()])
        for axis, at in enumerate((seams // width, seams % width))
    )
    top, left = max(int(rows.min()) - 1, 0), max(int(columns.min()) - 1, 0)
    bottom, right = int(rows.max()) + 2, min(int(columns.max()) + 2, width)
    seams = (seams // width - top) * (right - left) + seams % width - left
    return (slice(top, bottom), slice(left, right)), seams


class _Problem:
    """The equations for what must be added to a plain alpha blend.

    That correction is 0 over most of the mask, so float32 is enough at any size.
    """

    def __init__(
        self, mask: Tensor, covered: Tensor, seams: Tensor, reach: float, keep_colour: float, channels: int
    ) -> None:
        self.mask, self.seams = mask.contiguous(), seams
        self.free, covered = self.mask.sign(), covered.to(mask.dtype)
        to_base = (1 - mask).square() / mask.clamp(min=_UNTRUSTED) * self.free / reach**2
        to_source = mask * (keep_colour / reach) ** 2
        self.pull = to_source * (1 - mask) - to_base * mask

        ground = to_base + to_source
        right, down = torch.zeros_like(ground), torch.zeros_like(ground)
        self.excess = []
        for axis, weights in ((-1, right), (-2, down)):
            (free, next_free), (here, following) = _pairs(self.free, axis), _pairs(self.mask, axis)
            joined = torch.mul(*_pairs(covered, axis))
            both = torch.mul(free, next_free, out=_pairs(weights, axis)[0])
            for side, own in zip(_pairs(ground, axis), (free, next_free), strict=True):
                side.addcmul_(joined, own - both)  # a neighbour outside the mask holds this texel at 0
            rise = (following - here) * joined
            self.excess.append((rise.neg().clamp_(min=0), rise.clamp_(min=0)))
        free_ends = self.free.flatten()[seams]
        inner = free_ends.amin(1) > 0
        ground.view(-1).index_add_(0, seams[~inner].flatten(), free_ends[~inner].flatten())
        self.level = Level(Network(ground, right, down, seams[inner], free_ends[inner, 0]), channels)

    def fuse(self, source: Tensor, base: Tensor, progress: Progress) -> Tensor:
        """The result for some channels of the two textures, [C,H,W] each."""
        base = base.contiguous()
        difference = source.contiguous() - base
        blend = base.addcmul(difference, self.mask)
        load = difference * self.pull
        for axis, (here_excess, next_excess) in zip((-1, -2), self.excess, strict=True):
            # The blend has the wanted gradient but for the mask's own slope.
            here, following = _pairs(difference, axis)
            false_step = (following * next_excess).addcmul_(here, here_excess, value=-1)
            _pairs(load, axis)[0].add_(false_step)
            _pairs(load, axis)[1].sub_(false_step)
        # Across a seam the source counts as level, so a step that it has there is removed.
        trust = self.mask.flatten()[self.seams].amin(1)
        blend_step, base_step = (image.flatten(1)[:, self.seams].diff()[..., 0] for image in (blend, base))
        false_step = blend_step - (1 - trust) * base_step
        load.flatten(1).index_add_(1, self.seams[:, 0], false_step)
        load.flatten(1).index_add_(1, self.seams[:, 1], -false_step)
        return blend.add_(solve(self.level, load.mul_(self.free), _TOLERANCE, progress)).clamp_(0, 1)


def _pairs(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Views of each texel that has a next one along `axis`, and of that next one."""
    count = values.shape[axis] - 1
    return values.narrow(axis, 0, count), values.narrow(axis, 1, count)
