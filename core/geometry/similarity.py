"""Turning, scaling and moving one set of points onto another."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Similarity:
    rotation: Tensor  # [3,3]
    scale: float
    translation: Tensor  # [3], added last

    def __call__(self, points: Tensor) -> Tensor:
        return points @ (self.rotation.T * self.scale) + self.translation

    def then(self, other: "Similarity") -> "Similarity":
        return Similarity(other.rotation @ self.rotation, other.scale * self.scale, other(self.translation))

    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, 1 / self.scale, -self.translation @ self.rotation / self.scale)


def similarity(source: Tensor, target: Tensor, weights: Tensor) -> Similarity:
    """What best takes `source` [N,3] to `target` [N,3], on the CPU. Pairs far off the rest count less."""
    trust = weights
    for _ in range(5):
        share = (trust / trust.sum())[:, None]
        middles = (source * share).sum(0), (target * share).sum(0)
        a, b = source - middles[0], target - middles[1]
        u, _, v = torch.linalg.svd((b * share).T @ a)
        rotation = u * torch.tensor([1, 1, torch.linalg.det(u @ v).sign()]) @ v
        scale = float(((b**2 * share).sum() / (a**2 * share).sum().clamp(min=1e-30)).sqrt())
        found = Similarity(rotation, scale, middles[1] - scale * rotation @ middles[0])
        miss = (found(source) - target).norm(dim=1)
        trust = weights / (1 + (miss / (2 * miss[weights > 0].median() + 1e-9)) ** 2) ** 2
    return found
