"""A picture and its labels, painted together."""

import colorsys
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFilter
from scipy.interpolate import CubicSpline
from scipy.spatial import ConvexHull

SIDE = 512
BACKGROUND, SKIN, HAIR, REST, UNKNOWN, BEYOND = range(6)

Array = NDArray[np.floating]
Random = np.random.Generator


@dataclass
class Canvas:
    """Positions and widths are 0..1 across it, and colours are 0..1."""

    image: Image.Image
    labels: Image.Image
    points: Array | None = None  # [478,2] the landmarks, if they are known
    stylized: float | None = None

    def paint(self, mask: Image.Image, colour: ArrayLike | Image.Image, label: int | None = None) -> None:
        self.image.paste(colour if isinstance(colour, Image.Image) else rgb(colour), mask=mask)
        if label is not None:
            self.labels.paste(label, mask=mask.point(lambda value: 255 * (value > 127)))

    def where(self, *labels: int) -> Image.Image:
        return self.labels.point(lambda value: 255 * (value in labels))

    def mean_colour(self, label: int) -> Array:
        pixels = np.asarray(self.image)[np.asarray(self.labels) == label]
        return np.asarray(pixels[::8].mean(0) / 255 if len(pixels) else np.full(3, 0.5))


def rgb(colour: ArrayLike) -> tuple[int, ...]:
    return tuple((np.broadcast_to(colour, 3).clip(0, 1) * 255).astype(int).tolist())


def picture(values: Array) -> Image.Image:
    """`values` [h,w] or [h,w,3] in 0..1, scaled to the canvas."""
    small = Image.fromarray((values.clip(0, 1) * 255).astype(np.uint8))
    return small.resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def area(*outlines: Array) -> Image.Image:
    """The mask of some polygons."""
    mask = Image.new("L", (SIDE, SIDE))
    for outline in outlines:
        ImageDraw.Draw(mask).polygon((outline * SIDE).ravel().tolist(), 255)
    return mask


def stroke(path: Array, width: ArrayLike) -> Array:
    """The outline of a line along `path` [N,2], with one width or one per point."""
    along = np.gradient(path, axis=0)
    across = along[:, ::-1] * [1, -1] / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-9)
    half = across * np.reshape(width, (-1, 1)) / 2
    return np.concatenate([path + half, (path - half)[::-1]])


def closed(outline: Array) -> Array:
    return np.concatenate([outline, outline[:2]])


def curve(points: ArrayLike, count: int = 20) -> Array:
    """A smooth path through `points`."""
    knots = np.asarray(points, float)
    return np.asarray(CubicSpline(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, count)))


def ellipse(centre: ArrayLike, radii: ArrayLike, power: float = 2) -> Array:
    """Higher powers are squarer."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    unit = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.asarray(np.sign(unit) * np.abs(unit) ** (2 / power) * radii + centre)


def hull(points: Array) -> Array:
    return np.asarray(points[ConvexHull(points).vertices])


def both(a: Image.Image, b: Image.Image, share: float = 1) -> Image.Image:
    return ImageChops.multiply(a, b).point(lambda value: int(value * share))


def soft(mask: Image.Image, width: float) -> Image.Image:
    return mask.filter(ImageFilter.BoxBlur(float(width * SIDE)))


def any_colour(random: Random) -> Array:
    return np.array(colorsys.hsv_to_rgb(random.random(), random.random() ** 1.4, random.random() ** 0.7))


def skin_colour(random: Random) -> Array:
    if random.random() < 0.07:
        return any_colour(random) * 0.7 + 0.3
    depth = random.random() ** 2.8
    hue, saturation = random.uniform(0.02, 0.1), random.uniform(0.04, 0.3) + 0.35 * depth
    return np.array(colorsys.hsv_to_rgb(hue, saturation, 1.02 - 0.74 * depth))


def hair_colour(random: Random) -> Array:
    if random.random() < 0.35:
        return any_colour(random)
    saturation = random.uniform(0, 0.7)
    return np.array(colorsys.hsv_to_rgb(random.uniform(0.04, 0.14), saturation, random.uniform(0.25, 1) ** 2))


def strands(random: Random, colour: Array, contrast: float) -> Image.Image:
    """A texture of streaks that run roughly downwards."""
    fine = random.normal(size=(int(3 * 30 ** random.random()), random.integers(90, 300), 1))
    return picture(colour * (1 + contrast * fine) + 0.06 * contrast * fine)
