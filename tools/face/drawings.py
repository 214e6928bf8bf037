"""Draws random cartoon and anime heads, whose labels and landmarks are exact.

Faces are laid out from the front, with the eyes at y = 0, the cheeks at x = -1 and 1 and y down.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageChops
from scipy.spatial.transform import Rotation

from ...core.face import numbering
from . import canvas as cv
from .canvas import Array, Canvas, Random

_SIDES = (("right", -1), ("left", 1))


@dataclass
class Sitter:
    """One drawing in the making."""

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


def draw_head(mean_face: Array, backdrop: Image.Image, random: Random) -> Canvas:
    """A random head over `backdrop`."""
    amount = random.random() ** 0.6
    skin = cv.skin_colour(random)
    angles = random.normal(0, [7, 16]).clip([-16, -36], [16, 36])
    turn = Rotation.from_euler("xy", angles, degrees=True).as_matrix()[:2].T * 0.18
    sitter = Sitter(
        Canvas(backdrop.copy(), Image.new("L", backdrop.size), stylized=0.2 + 0.8 * amount),
        random,
        _proportions(mean_face, amount, random),
        np.vstack([turn, 0.5 - np.array([0, 0.25, 0.6]) @ turn]),
        amount=amount,
        skin=skin,
        hair=cv.hair_colour(random),
        ink=skin * [0.55, 0.35, 0.35] * random.random(),
        line=random.uniform(0.001, 0.005) * (random.random() < 0.65),
    )
    style = random.choice(["bald", "cropped", "short", "long"], p=[0.16, 0.09, 0.35, 0.4])
    texture = cv.strands(random, sitter.hair, 0.15 * random.random() ** 2)
    if style in ("short", "long"):
        _back_hair(sitter, texture, long=style == "long")
    if random.random() < (0.5 if style == "bald" else 0.97):
        _body(sitter)
    head = _head(sitter, ears=style != "long" or random.random() < 0.3)
    _nose(sitter)
    _mouth(sitter)
    brows = _eyes(sitter)
    brows()
    if style != "bald":
        _front_hair(sitter, texture, head, cropped=style == "cropped")
    if random.random() < 0.3:  # anime shows brows through the fringe
        brows()
    sitter.canvas.points = sitter.at(sitter.face[:, :2], sitter.face[:, 2])
    return sitter.canvas


def redraw_eyes(canvas: Canvas, points: Array, mean_face: Array, random: Random) -> None:
    """Gives a photo, whose own eyes are painted out, those of a 3D cartoon."""
    corners = [33, 133, 362, 263]
    flat = mean_face[[*corners, numbering.FOREHEAD, 200], :2]
    known = np.column_stack([flat, np.ones(len(flat))])
    plane = np.linalg.lstsq(known[:4, ::2], points[corners], rcond=None)[0]
    down = (points[200] - points[numbering.FOREHEAD]) / np.ptp(flat[:, 1])
    camera = np.array([plane[0], down, [0, 0], plane[1]])
    skin, amount = canvas.mean_colour(cv.SKIN), random.uniform(0.15, 0.65)
    sitter = Sitter(
        canvas, random, mean_face.copy(), camera, amount, skin, skin, skin * random.random() * 0.8, 0
    )
    _eyes(sitter)
    drawn = [n for side, _ in _SIDES for n in numbering.EYE[side] + numbering.IRIS[side]]
    canvas.points, canvas.stylized = points.copy(), 0.2 + 0.65 * amount
    canvas.points[drawn] = sitter.at(sitter.face[drawn, :2])


def _proportions(mean: Array, amount: float, random: Random) -> Array:
    chin = 1.62 - amount * random.uniform(0.05, 0.62)
    mouth = chin * random.uniform(0.54, 0.6 + 0.11 * amount)
    old = mean[[numbering.FOREHEAD, 33, numbering.NOSE_TIP, 13, numbering.CHIN], 1]
    new = [old[0] - 0.22 * amount, 0, mouth * random.uniform(0.48, 0.66), mouth, chin]
    face = mean.copy()
    face[:, 1] = np.interp(mean[:, 1], old, new)
    low = (face[:, 1] / chin).clip(0, 1)
    # The jaw narrows towards a V that starts at a random height.
    jaw = face[numbering.OVAL[7:19]]
    width = np.interp(face[:, 1], jaw[:, 1], jaw[:, 0]).clip(0.05)
    knee = random.uniform(0.35, 0.7)
    vee = np.interp(low, [0, knee, 1], [1, random.uniform(0.74, 0.95), 0.04])
    pointed = random.uniform(0, 1) ** 0.5 * min(amount * 1.5, 1)
    face[:, 0] *= 1 + pointed * ((vee / width).clip(0.3, 1.2) - 1) * (low * 4).clip(0, 1)
    flat = amount * random.uniform(0.3, 0.8)
    face[:, 2] += flat * (0.42 * face[:, 0] ** 2 - 0.05 - face[:, 2]).clip(0)
    return face


def _skull(sitter: Sitter, grow: float = 1) -> Array:
    centre = sitter.at([[0, -0.3]], 0.85)[0]
    return cv.ellipse(centre, np.array([1.03, 1.1 + 0.3 * sitter.amount]) * sitter.scale * grow, 2.2)


def _body(sitter: Sitter) -> None:
    random, chin = sitter.random, sitter.face[numbering.CHIN, 1]
    neck, base = 0.72 - sitter.amount * random.uniform(0.1, 0.45), chin + random.uniform(0.15, 0.6)
    side = cv.curve([[neck, 0.5], [neck, base - 0.3], [neck + 0.3, base + 0.12], [1.9, base + 0.6], [2.4, 5]])
    body = sitter.shape(sitter.at(np.concatenate([side, side[::-1] * [-1, 1]]), 0.85), sitter.skin, cv.SKIN)
    shadow = cv.area(sitter.at(cv.ellipse((0, chin - 0.5), (1, random.uniform(0.5, 1))), 0.6))
    sitter.canvas.paint(cv.both(shadow, body, random.uniform(0.1, 0.5)), sitter.skin * [0.6, 0.35, 0.4])
    if random.random() < 0.5:
        _cel_patches(sitter, body, (0, base), 0.4)
        for _, sign in _SIDES:  # tendons and collarbones
            path = np.array([[neck * 0.6, base - 0.3], [0.12, base + 0.3], [random.random(), base + 0.3]])
            sitter.mark(path[random.integers(2) :] * [sign, 1], 0.015, sitter.ink, 0.7)
    if random.random() < 0.12:
        return
    top, dip, colour = base - random.uniform(0, 0.55), random.uniform(0.1, 1.1), cv.any_colour(random)
    half = np.array(
        [[0, top + dip], [neck * 0.7, top + dip * 0.6], [neck + 0.03, top], [neck + 0.3, top + 0.1]]
    )
    half = np.concatenate([half, [[neck + 0.5, base + 0.1], [2, base + 0.5], [2.5, 5]]])
    sitter.shape(sitter.at(np.concatenate([half, half[::-1] * [-1, 1]]), 0.8), colour, cv.REST)
    for _ in range(random.integers(0, 4)):
        lapel = half[:4].mean(0) + random.uniform([-0.1, 0.2], [0.9, 1.3], (3, 2))
        colour = cv.any_colour(random)
        for _, sign in _SIDES:
            sitter.shape(sitter.at(lapel * [sign, 1], 0.7), colour, cv.REST)


def _cel_patches(sitter: Sitter, within: Image.Image, centre: tuple[float, float], reach: float) -> None:
    """Hard-edged lights and shadows."""
    for _ in range(sitter.random.integers(1, 5)):
        patch = cv.area(sitter.at(sitter.random.normal(centre, reach, (3, 2))))
        colour = np.ones(3) if sitter.random.random() < 0.4 else sitter.skin * [0.75, 0.5, 0.42]
        sitter.canvas.paint(cv.both(patch, within, sitter.random.uniform(0.25, 0.7)), colour)


def _head(sitter: Sitter, ears: bool) -> Image.Image:
    random, face, canvas = sitter.random, sitter.face, sitter.canvas
    size = np.array([random.uniform(0.13, 0.28), random.uniform(0.24, 0.4)])

    def ear(sign: int) -> None:
        for grow, tone in ((1, 1), (0.55, [0.85, 0.7, 0.7])):
            outline = cv.ellipse((1.02 + size[0] * 0.3, 0.22), size * grow)
            outline[:, 0] -= 0.25 * (outline[:, 1] - 0.22)
            sitter.shape(
                sitter.at(outline * [sign, 1], 0.5 * outline[:, 0] + 0.45), sitter.skin * tone, cv.SKIN
            )

    for _, sign in _SIDES if ears else ():
        ear(sign)
    outline = cv.hull(np.concatenate([sitter.at(face[:, :2], face[:, 2].clip(-0.1)), _skull(sitter)]))
    head = sitter.shape(cv.curve(np.repeat(outline, 2, 0), 200), sitter.skin, cv.SKIN)
    if ears and abs(sitter.camera[2, 0]) > 0.2 * sitter.scale:
        ear(1 if sitter.camera[2, 0] > 0 else -1)
    if random.random() < 0.65:  # a hard cel shadow, or a soft one as in a render
        lit = ImageChops.offset(head, *random.integers([-30, -22], [30, 5]).tolist())
        shade = ImageChops.invert(cv.soft(lit, random.choice([0.001, 0.03, 0.06])))
        canvas.paint(cv.both(shade, head, random.uniform(0.1, 0.6)), sitter.skin * [0.6, 0.4, 0.4])
    if random.random() < 0.2:
        _cel_patches(sitter, head, (0, 0.4), 0.55)
    if random.random() < 0.5:
        cheeks = (sitter.at(cv.ellipse((sign * 0.55, 0.45), (0.22, 0.11))) for _, sign in _SIDES)
        canvas.paint(cv.both(cv.soft(cv.area(*cheeks), 0.015), head, random.uniform(0.1, 0.5)), (1, 0.4, 0.4))
    return head


def _nose(sitter: Sitter) -> None:
    random, face = sitter.random, sitter.face
    tip, base = face[numbering.NOSE_TIP], numbering.NOSE_BASE
    kind = random.choice(["dot", "nostrils", "line", "full"], p=[0.36, 0.17, 0.25, 0.22])
    shrink = {"dot": 0.4, "nostrils": 0.55, "line": 0.55, "full": random.uniform(0.6, 1)}[kind]
    face[base, :2] = tip[:2] + (face[base, :2] - tip[:2]) * [shrink, 0.4 + 0.6 * shrink]
    colour, width = sitter.skin * [0.8, 0.62, 0.6] * random.uniform(0.3, 1.15), random.uniform(0.012, 0.035)
    if kind == "dot":
        sitter.mark(
            np.add(tip[:2], [[0, -random.uniform(0, 0.06)], [random.normal(0, 0.015), 0.03]]),
            width,
            colour,
            tip[2],
        )
    if kind == "line":
        path = face[[random.choice([6, 197, 5]), numbering.NOSE_TIP, 2]] + [
            [0, 0, 0],
            [random.normal(0, 0.04), 0, 0],
            [0, 0, 0],
        ]
        sitter.mark(path[:, :2], np.array([0.4, 1.5, 0.6]) * width, colour, path[:, 2])
    if kind == "full":
        path = cv.curve(face[base])
        sitter.mark(path[:, :2], width, colour, path[:, 2])
        side = face[[6, 4, 2, random.choice([129, 358])]]
        shadow = cv.soft(cv.area(sitter.at(side[:, :2], side[:, 2])), random.uniform(0, 0.012))
        sitter.canvas.paint(cv.both(shadow, shadow, 0.5), colour)
    for pair in ([98, 97], [326, 327]) if kind in ("nostrils", "full") else ():
        sitter.mark(face[pair, :2] - [0, 0.025], width * 1.4, colour * 0.7, face[pair, 2])


def _mouth(sitter: Sitter) -> None:
    random, face = sitter.random, sitter.face
    half, level = 0.36 * (1 - sitter.amount * random.uniform(0, 0.72)), face[13, 1]
    smile, gape = (
        random.normal(0.12, 0.16) * half,
        half * random.uniform(0.15, 1.1) * (random.random() < 0.33),
    )
    gape = min(gape, (face[numbering.CHIN, 1] - level) * 0.55)
    lips = random.random() < 0.3
    thick = half * (random.uniform(0.2, 0.42) if lips else 0.07) + 0.012
    u = np.array([-1, -0.9, -0.76, -0.55, -0.29, 0, 0.29, 0.55, 0.76, 0.9, 1])
    rows = (
        (numbering.UPPER_LIP_OUTER, 1, -0.25 * gape - 0.8 * thick),
        (numbering.LOWER_LIP_OUTER, 1, 0.75 * gape + thick * 1.1),
        (numbering.UPPER_LIP_INNER, 0.94, -0.25 * gape),
        (numbering.LOWER_LIP_INNER, 0.94, 0.75 * gape),
    )
    for numbers, reach, bulge in rows:
        face[numbers, 0] = u * half * reach
        face[numbers, 1] = level + smile * (0.5 - u**2) + bulge * (1 - u**2) ** 0.75
        face[numbers, 2] = 0.42 * face[numbers, 0] ** 2 - 0.05
    red = sitter.skin * [random.uniform(0.65, 1), *[random.uniform(0.25, 0.75)] * 2]
    if lips:
        sitter.canvas.paint(cv.area(sitter.at(face[numbering.LIPS, :2])), red)
    if gape:
        inside = cv.area(sitter.at(face[numbering.MOUTH, :2]))
        sitter.canvas.paint(inside, red * random.uniform(0.2, 1))
        teeth = cv.area(
            sitter.at(cv.stroke(face[numbering.UPPER_LIP_INNER, :2], gape * random.uniform(0, 1.2)))
        )
        sitter.canvas.paint(cv.both(teeth, inside), 0.97)
    colour, width = red * random.uniform(0.1, 0.9), random.uniform(0.01, 0.028)
    for numbers in (numbering.UPPER_LIP_INNER, numbering.LOWER_LIP_INNER):
        sitter.mark(face[numbers, :2], width, colour)


def _eyes(sitter: Sitter) -> Callable[[], None]:
    """Draws the eyes, and returns what draws their brows."""
    random, face, amount = sitter.random, sitter.face, sitter.amount
    half = 0.185 + amount * random.uniform(0.02, 0.14)
    centre = min(0.42 + amount * random.uniform(0.02, 0.14), 0.86 - half)
    tall = half * (0.34 + amount * random.uniform(0.12, 0.8))
    shut = random.random() < 0.06
    powers, skews = random.uniform(1.8, 2.1 + 1.6 * amount, 2), random.normal(0, 0.17, 2)
    upper, tilt = random.uniform(0.65, 1.25), random.normal(0.08, 0.13)

    def lid(u: Array, lower: bool, sign: int) -> Array:
        """`u` runs from -1 at the outer corner to 1 at the inner one."""
        k = int(lower)
        bulge = (1 - np.abs(u) ** powers[k]) ** (0.85 - 0.4 * amount) * (1 + skews[k] * u)
        height = half * (upper - 0.95) * 1.5 if shut else tall * ((2 - upper) if lower else -upper)
        return np.stack([sign * (centre - half * u), bulge * height + tilt * half * u], 1)

    spacing = np.array([-1, -0.89, -0.73, -0.46, -0.08, 0.31, 0.65, 0.89, 1])
    u = -np.cos(np.linspace(0, np.pi, 25))
    radii = np.array([half * random.uniform(0.42, 0.5 + 0.25 * amount), 0])
    radii[1] = max(radii[0], tall * random.uniform(0.75, 1.15))
    gaze = np.array([random.normal(0, 0.12) * half, tall * (1 - upper - random.uniform(0, 0.2))])
    lash, wing = random.uniform(0.015, 0.035 + 0.075 * amount), random.uniform(0, 0.12)
    dark, iris, white = sitter.ink * random.uniform(0.1, 0.8), cv.any_colour(random), random.uniform(0.86, 1)
    under, crease, spikes = random.random(), random.random() < 0.5, random.integers(-3, 5)
    brow = random.uniform([0.1 + tall * upper, 0.015, -0.09, 0], [0.44 + tall * upper, 0.11, 0.14, 0.08])
    shine = random.normal([0, -0.3], 0.33, (random.integers(0, 4), 2))
    for side, sign in _SIDES:
        top, bottom = lid(u, False, sign), lid(u, True, sign)
        middle = np.array([sign * (centre - 0.08 * half), 0]) + gaze
        rim = face[numbering.IRIS[side], :2] - face[numbering.IRIS[side][0], :2]
        placed = np.concatenate(
            [
                lid(spacing, False, sign),
                lid(spacing, True, sign),
                middle + np.round(rim / np.abs(rim).max()) * radii,
            ]
        )
        numbers = numbering.UPPER_LID[side] + numbering.LOWER_LID[side] + numbering.IRIS[side]
        face[numbers] = np.column_stack([placed, 0.42 * placed[:, 0] ** 2 - 0.05])
        opening = cv.area(sitter.at(np.concatenate([top, bottom[::-1]])))
        weight = lash * (1.15 - 0.6 * u) * (1.02 - u**2) ** 0.25
        if under > 0.25:  # many drawings ink only a part of the lower lid, or none
            part = slice(0, 25) if under > 0.65 else slice(random.integers(0, 8), random.integers(13, 19))
            sitter.mark(bottom[part], 0.015 + lash * 0.5 * under, dark + 0.3 * sitter.skin * (1 - under))
        sitter.mark(top, weight * 2, dark)
        for i in [3, *random.integers(3, 14, max(spikes, 0))]:
            tip = top[i] + [sign * wing, -wing * random.uniform(0, 1) - lash * (i > 3)]
            sitter.mark(np.array([top[i], tip]), [lash * 1.5, 0], dark)
        if crease:
            sitter.mark(top[7:21] - [0, lash * 1.3 + 0.04], 0.012, sitter.skin * [0.7, 0.5, 0.5])
        if not shut:
            _eyeball(sitter, opening, middle, radii, (white, iris, shine), top)

    def brows() -> None:
        for side, sign in _SIDES:
            _brow(sitter, side, sign, centre, half, brow)

    return brows


def _eyeball(
    sitter: Sitter,
    opening: Image.Image,
    middle: Array,
    radii: Array,
    look: tuple[float, Array, Array],
    lid: Array,
) -> None:
    white, iris, shine = look
    sitter.canvas.paint(opening, white * (0.85 + 0.15 * sitter.skin))
    discs = [((0, 0), 1, iris * 0.3), ((0, 0.03), 0.88, iris * 0.8), ((0, 0.45), 0.5, iris + 0.2)]
    discs += [((0, -0.05), 0.42, iris * 0.15), *((spot, 0.2, np.ones(3)) for spot in shine)]
    for offset, size, colour in discs:
        disc = cv.area(sitter.at(cv.ellipse(middle + radii * offset, radii * size)))
        sitter.canvas.paint(cv.both(disc, opening), colour)
    shadow = cv.soft(cv.area(sitter.at(cv.stroke(lid, radii[1] * 0.9))), 0.003)
    sitter.canvas.paint(cv.both(shadow, opening, 1.05 - white + 0.15), iris * 0.1)


def _brow(sitter: Sitter, side: str, sign: int, centre: float, half: float, look: Array) -> None:
    height, thickness, slope, arch = look
    u = np.array([-1, -0.65, -0.2, 0.4, 1])
    x = sign * (centre - (half + 0.07) * u).clip(max=0.88)
    path = np.stack([x, -height + slope * u - arch * (1 - u**2)], 1)
    widths = thickness * np.array([0.4, 0.8, 1, 1.1, 0.9])
    rim = np.stack([np.zeros(5), widths / 2 + 0.01], 1)
    outline = np.concatenate([path - rim, (path + rim)[::-1]])
    sitter.face[numbering.BROW[side]] = np.column_stack([outline, 0.42 * outline[:, 0] ** 2 - 0.05])
    sitter.mark(cv.curve(path), cv.curve(widths).clip(0), sitter.hair * 0.55)


def _lock(sitter: Sitter, path: Array, width: float, texture: Image.Image) -> None:
    """A tapering lock of hair along `path` on the canvas."""
    widths = width * sitter.scale * np.sin(np.linspace(0.5, np.pi, 20)).clip(0) ** 0.7
    outline = cv.stroke(cv.curve(path), widths)
    sitter.canvas.paint(cv.area(outline), texture, cv.HAIR)
    edge = cv.area(cv.stroke(outline[7:33], max(sitter.line, 0.002)))
    sitter.canvas.paint(cv.both(edge, edge, 0.8 if sitter.line else 0.3), sitter.hair * 0.45, cv.HAIR)


def _back_hair(sitter: Sitter, texture: Image.Image, long: bool) -> None:
    random = sitter.random
    mass = _skull(sitter, random.uniform(1.08, 1.3))
    if long:
        length, width = random.uniform(1, 3.5), random.uniform(0.9, 1.6)
        ends = sitter.at([[-width, length], [width, length]], 1.1)
        sitter.shape(cv.hull(np.concatenate([mass, ends])), sitter.hair * random.uniform(0.5, 1), cv.HAIR)
        for _ in range(14):
            x = random.choice([-1, 1]) * random.uniform(0.7, 1.2)
            path = [
                [x * 0.8, -1],
                [x * 1.15, length / 3],
                [x * width * random.uniform(0.8, 1.2), length + 0.4],
            ]
            _lock(sitter, sitter.at(path, 1), random.uniform(0.15, 0.5), texture)
    sitter.shape(mass, texture, cv.HAIR)
    spike, centre = random.uniform(0.02, 0.4), mass.mean(0)
    for rim in random.choice(mass, random.integers(0, 30)):
        tip = rim + (rim - centre) * spike * random.random() + random.normal(0, 0.025, 2)
        _lock(sitter, np.array([(rim + centre) / 2, rim, tip]), random.uniform(0.15, 0.4), texture)


def _front_hair(sitter: Sitter, texture: Image.Image, head: Image.Image, cropped: bool) -> None:
    random, canvas = sitter.random, sitter.canvas
    top = sitter.face[numbering.FOREHEAD, 1] - random.uniform(0, 0.25)
    temple = np.array([[1, random.uniform(-0.2, 0.15)], [0.88, -0.4], [0.7, top + 0.12], [0.3, top]])
    hairline = cv.curve(np.concatenate([temple, temple[::-1] * [-1, 1]]), 40)
    edge = sitter.at(hairline, 0.75 * hairline[:, 0] ** 4 + 0.05)
    cap = cv.area(np.concatenate([edge, [[0, edge[-1, 1]], [0, 0], [1, 0], [1, edge[0, 1]]]]))
    within = head if cropped else ImageChops.lighter(head, cv.area(_skull(sitter, 1.06)))
    canvas.paint(cv.both(cv.soft(cap, random.uniform(0, 0.015) * cropped), within), texture, cv.HAIR)
    if cropped:
        return
    if random.random() < 0.75:
        parting, sweep = random.normal(0, 0.35), random.normal(0, 0.15)
        reach = random.uniform(-0.6, 0)
        for x in random.permutation(np.linspace(-0.95, 0.95, random.integers(5, 18))):
            end = reach + random.normal(0, 0.12) - 0.12 * (0.25 < abs(x) < 0.75)
            path = [
                [parting + x * 0.3, top - 0.45],
                [x * 0.85 + parting * 0.2, (top + end) / 2 - 0.15],
                [x + sweep, end],
            ]
            _lock(sitter, sitter.at(path), random.uniform(0.1, 0.45), texture)
    length = random.uniform(0, 2)
    for _, sign in _SIDES * random.integers(0, 3):
        path = np.array(
            [[0.6, top - 0.2], [random.uniform(0.9, 1.1), -0.1], [random.uniform(0.7, 1.15), length]]
        )
        _lock(sitter, sitter.at(path * [sign, 1]), random.uniform(0.12, 0.35), texture)
    if random.random() < 0.6:
        gloss = cv.area(cv.stroke(_skull(sitter, 0.8)[23:38] + random.normal(0, 0.005, (15, 2)), 0.025))
        canvas.paint(cv.both(cv.soft(gloss, random.uniform(0, 0.01)), canvas.where(cv.HAIR), 0.5), 1)
