"""Looks for faces of any size and at any angle, from the whole picture down to small tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from ..progress import Progress, silent
from .crop import Square, shrink
from .detect import SIZE, detect
from .landmarks import MARGIN, Landmarks, face_square, read_landmarks, settle
from .models import FaceModels

# The detector sees faces from about an eighth of a tile up. Tiles overlap by a third, so a face too
# small for one level lies whole in a tile of the next.
_ZOOM, _OVERLAP, _SMALLEST = 2.5, 1 / 3, 0.14
_LEVELS = 4
_BATCH = 16
_MOST_PER_BATCH = 12


@dataclass(frozen=True, eq=False)
class Candidate:
    """Something that both the detector and the landmark network take for a face."""

    landmarks: Landmarks
    score: float  # the detector's, 0..1

    @property
    def square(self) -> Square:
        """Level, and just round the face."""
        return face_square(self.landmarks.points).scaled(1 / MARGIN)

    @property
    def certain(self) -> bool:
        """Whether it needs no second opinion."""
        return self.score > 0.8 and self.landmarks.presence > 10

    @property
    def merit(self) -> float:
        """Both networks also accept a face upside down, if less gladly. Most pictures are upright."""
        return self.score + min(self.landmarks.presence, 20) / 100 + 0.06 * math.cos(self.square.angle)


def search(
    image: Tensor, models: FaceModels, progress: Progress = silent
) -> Iterator[tuple[list[Candidate], float]]:
    """Yields all candidates so far in `image` [H,W,3], largest first, as the search gets finer.

    With them comes the size in pixels below which faces may still be missing.
    """
    height, width = image.shape[:2]
    sides = [max(height, width) / _ZOOM**level for level in range(_LEVELS)]
    sides = sides[:1] + [side for side in sides[1:] if side > SIZE * 0.75]
    whole = Square(width / 2, height / 2, sides[0])
    rounds = [[whole, whole.scaled(1.7), *_turned([whole])]]
    rounds += [_tiles(side, height, width) for side in sides[1:]]
    rounds += [_turned(tiles) for tiles in rounds[1:3]]
    found: list[Candidate] = []
    for number, tiles in enumerate(rounds):
        scale = min(1.5 * SIZE / tiles[0].side, 1)
        small = shrink(image, (math.ceil(height * scale), math.ceil(width * scale)))
        for start in range(0, len(tiles), _BATCH):
            progress((number + start / len(tiles)) / len(rounds))
            batch = [_zoomed(tile, scale) for tile in tiles[start : start + _BATCH]]
            for score, square in detect(small, batch, models)[:_MOST_PER_BATCH]:
                found = _add(found, image, score, _zoomed(square, 1 / scale), models)
        found.sort(key=lambda candidate: -candidate.square.side)
        yield found, (sides[number] * _SMALLEST if number < len(sides) - 1 else 0)


def _tiles(side: float, height: int, width: int) -> list[Square]:
    def centres(length: int) -> list[float]:
        steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
        return (
            [side / 2 + (length - side) * i / steps for i in range(steps + 1)] if steps > 0 else [length / 2]
        )

    return [Square(x, y, side) for y in centres(height) for x in centres(width)]


def _turned(tiles: list[Square]) -> list[Square]:
    return [replace(tile, angle=quarter * math.pi / 2) for tile in tiles for quarter in (1, 2, 3)]


def _zoomed(square: Square, factor: float) -> Square:
    return replace(square, x=square.x * factor, y=square.y * factor, side=square.side * factor)


def _same(a: Square, b: Square) -> bool:
    return math.hypot(a.x - b.x, a.y - b.y) < max(a.side, b.side) * 0.45


def _add(
    found: list[Candidate], image: Tensor, score: float, box: Square, models: FaceModels
) -> list[Candidate]:
    """`found` with the detection `box`, if it holds a face that is not already seen better."""
    if any(_same(box, other.square) and other.score >= score for other in found):
        return found
    (landmarks,) = read_landmarks(image, [box.scaled(MARGIN)], models)
    if landmarks.presence < -8:
        return found
    new = Candidate(settle(image, landmarks, models, 1), score)
    rivals = [other for other in found if _same(new.square, other.square)]
    if new.landmarks.presence < 0 or any(other.merit >= new.merit for other in rivals):
        return found
    return [other for other in found if other not in rivals] + [new]
