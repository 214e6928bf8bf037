"""Solves screened Poisson equations on a grid, by conjugate gradients with a multigrid preconditioner.

Each level keeps its cells as four interleaved quarters, [C,2,2,H/2,W/2]. Two of them are red and
two are black, as on a chessboard, so that a Gauss-Seidel sweep is a few whole-array operations,
and the four cells that merge into one coarse cell share their last two indices.
"""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from ..progress import Progress, silent

_QUARTERS = (((0, 0), (1, 1)), ((0, 1), (1, 0)))
_RED, _BLACK = 0, 1
_DIRECT_CELLS = 150
_MAX_STEPS = 100


@dataclass(frozen=True, eq=False)
class Network:
    """Cells joined by springs: `(ground + sum of weights) * x - sum of weight * neighbour = load`.

    A cell with no weight at all is not solved for, and comes back as 0.
    """

    ground: Tensor  # [H,W] weight towards 0
    right: Tensor  # [H,W] weight to the next column; 0 in the last
    down: Tensor  # [H,W] weight to the next row; 0 in the last
    links: Tensor  # [L,2] further pairs of cells, as row * W + column
    link_weights: Tensor  # [L]


def solve(level: "Level", load: Tensor, tolerance: float, progress: Progress = silent) -> Tensor:
    """The solution [C,H,W] for each channel of `load` [C,H,W], to about `tolerance` in every cell."""
    residual = _split(load)
    x = torch.zeros_like(residual)
    direction = level.cycle(residual).clone()
    energy = _dot(residual, direction)
    for done in range(_MAX_STEPS):
        pushed = level.apply(direction, out=level.scratch)
        length = energy / _dot(direction, pushed).clamp(min=1e-30)
        x.addcmul_(direction, length)
        reach = torch.maximum(direction.flatten(1).amax(1), -direction.flatten(1).amin(1))
        if (reach * length.flatten()).max() < tolerance:
            break
        progress(1 - 0.7**done)
        residual.addcmul_(pushed, -length)
        estimate = level.cycle(residual)
        energy, previous = _dot(residual, estimate), energy
        torch.addcmul(estimate, direction, energy / previous.clamp(min=1e-30), out=direction)
    return _join(x, load.shape[1:])


class Level:
    """A network, made ready for loads of `channels` channels, with all its coarser levels."""

    def __init__(self, network: Network, channels: int) -> None:
        self.size = network.ground.shape
        ground, self.right, self.down = (
            _split(each[None])[0] for each in (network.ground, network.right, network.down)
        )
        # Fresh memory for every cycle would take longer than the arithmetic on a large texture.
        self.estimate, self.scratch = ground.new_empty(2, channels, *ground.shape)
        height, width = ground.shape[2:]
        self.cells = height * width

        pairs = torch.cat([network.links, network.links.flip(1)])
        row, column = pairs // self.size[1], pairs % self.size[1]
        merged = row // 2 * width + column // 2
        pairs = (row % 2 * 2 + column % 2) * self.cells + merged
        weights, colours = network.link_weights.repeat(2), (row + column) % 2
        self.links = [
            (pairs[own].T, weights[own]) for own in (colours[:, 0] == _RED, colours[:, 0] == _BLACK)
        ]
        # Unlike adjacent cells, linked ones may be of one colour.
        stale = (colours[:, 0] == _RED) | (colours[:, 1] == _BLACK)
        self.stale_links = merged[stale, 0], pairs[stale, 1], weights[stale]

        self.diagonal = ground.clone()
        for colour in (_RED, _BLACK):
            self._add_neighbours(self.diagonal[None], torch.ones_like(ground)[None], colour)
        self.inverse = self.diagonal.reciprocal().nan_to_num_(posinf=0)

        if 4 * self.cells <= _DIRECT_CELLS:
            self.coarse, self.dense_inverse = None, self._invert()
            return
        # Coarse centres are twice as far apart, and half a cell farther from the ground.
        apart = (merged[:, 0] != merged[:, 1])[: len(network.links)]
        self.coarse = Level(
            Network(
                (ground / (1 + ground / 2)).sum((0, 1)),
                self.right[:, 1].mean(0),
                self.down[1].mean(0),
                merged[: len(apart)][apart],
                network.link_weights[apart] / 2,
            ),
            channels,
        )

    def apply(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        """The matrix times `x`."""
        result = torch.mul(x, self.diagonal, out=out)
        for colour in (_RED, _BLACK):
            self._add_neighbours(result, x, colour, -1)
        return result

    def cycle(self, load: Tensor) -> Tensor:
        """One symmetric V-cycle: an estimate of the solution, which the next cycle overwrites."""
        if self.coarse is None:
            return (load.flatten(1) @ self.dense_inverse).view_as(load)
        x = self.estimate
        for red, black in zip(*_QUARTERS, strict=True):
            torch.mul(_quarter(load, red), self.inverse[red], out=_quarter(x, red))
            _quarter(x, black).zero_()
        self._sweep(x, load, _BLACK)

        # All that is left of the load is the pull of cells that changed after a cell's own sweep.
        rest = torch.zeros_like(load[:, 0, 0])
        for quarter in _QUARTERS[_RED]:
            self._add_adjacent(rest, x, quarter)
        cell, other, weights = self.stale_links
        rest.flatten(1).index_add_(1, cell, x.flatten(1)[:, other] * weights)
        x += _join(self.coarse.cycle(_split(rest)), self.coarse.size)[:, None, None]

        for colour in (_BLACK, _RED):
            self._sweep(x, load, colour)
        return x

    def _sweep(self, x: Tensor, load: Tensor, colour: int) -> None:
        for quarter in _QUARTERS[colour]:
            _quarter(self.scratch, quarter).copy_(_quarter(load, quarter))
        self._add_neighbours(self.scratch, x, colour)
        for quarter in _QUARTERS[colour]:
            torch.mul(_quarter(self.scratch, quarter), self.inverse[quarter], out=_quarter(x, quarter))

    def _add_neighbours(self, total: Tensor, x: Tensor, colour: int, sign: int = 1) -> None:
        for quarter in _QUARTERS[colour]:
            self._add_adjacent(_quarter(total, quarter), x, quarter, sign)
        (cell, other), weights = self.links[colour]
        if len(cell):
            total.flatten(1).index_add_(1, cell, x.flatten(1)[:, other] * weights, alpha=sign)

    def _add_adjacent(self, total: Tensor, x: Tensor, quarter: tuple[int, int], sign: int = 1) -> None:
        """Adds to `total` [C,h,w] the weighted four neighbours of each cell of one quarter."""
        row, column = quarter
        for beside, weights, odd, axis in (
            (x[:, row, 1 - column], self.right[row], column, -1),
            (x[:, 1 - row, column], self.down[:, column], row, -2),
        ):
            total.addcmul_(beside, weights[0], value=sign)
            count = total.shape[axis] - 1
            total.narrow(axis, 1 - odd, count).addcmul_(
                beside.narrow(axis, odd, count), weights[1].narrow(axis, 0, count), value=sign
            )

    def _invert(self) -> Tensor:
        identity = torch.eye(4 * self.cells, device=self.diagonal.device)
        matrix = self.apply(identity.view(-1, *self.diagonal.shape)).flatten(1).cpu().double()
        # A trace of ground makes unused cells, and islands that nothing holds, solvable.
        matrix.diagonal().mul_(1 + 1e-5).add_(matrix.diagonal() == 0)
        return torch.linalg.inv(matrix).to(identity.dtype).to(identity.device)


def _quarter(x: Tensor, quarter: tuple[int, int]) -> Tensor:
    return x[:, quarter[0], quarter[1]]


def _split(planes: Tensor) -> Tensor:
    """[C,H,W] as quarters [C,2,2,H/2,W/2], padded with zeros to even sides."""
    channels, height, width = planes.shape
    if height % 2 or width % 2:
        planes = functional.pad(planes, (0, width % 2, 0, height % 2))
    quarters = [planes[:, row::2, column::2] for row, column in product((0, 1), (0, 1))]
    return torch.stack(quarters, 1).contiguous().view(channels, 2, 2, *quarters[0].shape[1:])


def _join(x: Tensor, size: torch.Size) -> Tensor:
    planes = x.new_empty(len(x), 2 * x.shape[3], 2 * x.shape[4])
    for row, column in product((0, 1), (0, 1)):
        planes[:, row::2, column::2] = x[:, row, column]
    return planes[:, : size[0], : size[1]]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Each channel's inner product, shaped to scale a level's cells."""
    products = [torch.dot(p.flatten(), q.flatten()) for p, q in zip(a, b, strict=True)]
    return torch.stack(products).view(-1, 1, 1, 1, 1)
