"""A drawing in the making.

Faces are laid out from the front, with the eyes at y = 0, the cheeks at x = -1 and 1 and y down.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from . import canvas as cv
from .canvas import Array, Canvas, Random

SIDES = (("right", -1), ("left", 1))


@dataclass
class Sitter:
    canvas: Canvas
    random: Random
    face: Array  # [478,3] from the front
    camera: Array  # [4,2] from (x, y, z, 1) to the canvas
    amount: float  # 0 for human proportions, 1 for extreme ones
    skin: Array
    hair: Array
    ink: Array
    line: float  # the width of outlines; 0 for none

    def at(self, xy: ArrayLike, z: ArrayLike | None = None) -> Array:
        """Where frontal `xy` [N,2] is on the canvas. Without `z` it lies on the front of the face."""
        flat = np.asarray(xy, float)
        depth = 0.42 * flat[:, 0] ** 2 - 0.05 if z is None else np.broadcast_to(z, len(flat))
        return np.asarray(np.column_stack([flat, depth, np.ones(len(flat))]) @ self.camera)

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.camera[1]))

    def shape(self, outline: Array, colour: Array | Image.Image, label: int | None) -> Image.Image:
        """Fills an outline on the canvas and inks round it."""
        if self.line:
            self.canvas.paint(cv.area(cv.stroke(cv.closed(outline), self.line * 2)), self.ink, label)
        mask = cv.area(outline)
        self.canvas.paint(mask, colour, label)
        return mask

    def mark(self, path: Array, width: ArrayLike, colour: Array, z: ArrayLike | None = None) -> None:
        """A line on the face, in frontal units."""
        self.canvas.paint(cv.area(cv.stroke(self.at(path, z), np.asarray(width) * self.scale)), colour)
