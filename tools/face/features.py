"""Drawn noses, mouths, eyes and brows. Each moves its landmarks to where it is drawn."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from ...core.face import numbering
from . import canvas as cv
from .canvas import Array
from .sitter import SIDES, Sitter


def draw_nose(sitter: Sitter) -> None:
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
        wings = cv.curve(face[base])
        sitter.mark(wings[:, :2], width, colour, wings[:, 2])
        side = face[[6, 4, 2, random.choice([129, 358])]]
        shadow = cv.soft(cv.area(sitter.at(side[:, :2], side[:, 2])), random.uniform(0, 0.012))
        sitter.canvas.paint(cv.both(shadow, shadow, 0.5), colour)
    for pair in ([98, 97], [326, 327]) if kind in ("nostrils", "full") else ():
        sitter.mark(face[pair, :2] - [0, 0.025], width * 1.4, colour * 0.7, face[pair, 2])


def draw_mouth(sitter: Sitter) -> None:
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


def draw_eyes(sitter: Sitter) -> Callable[[], None]:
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
    for side, sign in SIDES:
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
        for i in [3, *random.integers(3, 14, max(int(spikes), 0))]:
            tip = top[i] + [sign * wing, -wing * random.uniform(0, 1) - lash * (i > 3)]
            sitter.mark(np.array([top[i], tip]), [lash * 1.5, 0], dark)
        if crease:
            sitter.mark(top[7:21] - [0, lash * 1.3 + 0.04], 0.012, sitter.skin * [0.7, 0.5, 0.5])
        if not shut:
            _eyeball(sitter, opening, middle, radii, (white, iris, shine), top)

    def brows() -> None:
        for side, sign in SIDES:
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
