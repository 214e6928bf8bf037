"""The steps that StyleGAN W-Optimize takes. Needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Phase:
    space: Literal["z", "w", "w+"]  # in W+ each layer has a code of its own
    steps: int
    rate: float  # Adam's
    shrink: int = 1  # works on drafts this many times smaller
    # With patience, the rate is in deviations of W and falls off, the phase ends after so many steps
    # without progress, and the best code is kept. Without, it is plain Adam to the last step.
    patience: int | None = None


@dataclass(frozen=True)
class Schedule:
    invert: Sequence[Phase]
    correct: Sequence[Phase]
    low_precision: bool = False
    keep_detail: bool = False  # of the input, where it is finer than the generator can draw


SCHEDULES = {
    "fast": Schedule(
        invert=[Phase("w+", 14, 0.25, 4, 4), Phase("w+", 12, 0.18, 2, 4), Phase("w+", 10, 0.1, 1, 4)],
        correct=[Phase("w+", 12, 0.1, 2, 3), Phase("w+", 8, 0.05, 1, 3)],
        low_precision=True,
        keep_detail=True,
    ),
    "paper": Schedule(
        invert=[Phase("z", 100, 0.001), Phase("w", 500, 0.001)], correct=[Phase("w", 100, 0.001)]
    ),
}
