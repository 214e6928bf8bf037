"""Things painted over a face whose landmarks are known: spectacles, hats, hands, hair and ink."""

import numpy as np
from PIL import Image, ImageChops

from ...core.face import numbering
from . import canvas as cv
from .canvas import Array, Canvas, Random


def _width(points: Array) -> float:
    return float(np.linalg.norm(points[numbering.FOREHEAD] - points[numbering.CHIN])) / 2.3


def add_spectacles(canvas: Canvas, points: Array, random: Random) -> None:
    unit = _width(points)
    eyes = [points[numbering.EYE[side]] for side in ("right", "left")]
    gap = abs(eyes[1][:, 0].mean() - eyes[0][:, 0].mean())
    radius = gap * random.uniform(0.36, 0.45) / np.mean([np.ptp(eye[:, 0]) for eye in eyes])
    height = max(unit * random.uniform(0.16, 0.36), float(np.ptp(eyes[0][:, 1])) * 0.55)
    power, thickness = random.uniform(2, 5), unit * (0.014 + 0.085 * random.random() ** 1.6)
    shift = (points[168] - np.mean(eyes, (0, 1))) * [0.8, 0] + [0, unit * random.uniform(0, 0.12)]
    lenses = [cv.ellipse(eye.mean(0) + shift, (np.ptp(eye[:, 0]) * radius, height), power) for eye in eyes]
    lines = [cv.closed(lens) for lens in lenses]
    bridge = lenses[0][37], lenses[1][23]
    lines.append(cv.curve([bridge[0], np.mean(bridge, 0) - [0, 0.04 * unit], bridge[1]]))
    for hinge, ear, outwards in ((lenses[0][23], points[127], -1), (lenses[1][37], points[356], 1)):
        if (ear[0] - hinge[0]) * outwards > 0:
            lines.append(cv.curve([hinge, ear]))
    colour = cv.any_colour(random) * random.choice([0.15, 1])
    frame = cv.area(*(cv.stroke(line, thickness) for line in lines))
    glass = cv.area(*lenses)
    if random.random() < 0.15:
        canvas.paint(cv.both(glass, glass, random.uniform(0.8, 1)), cv.any_colour(random) * 0.25, cv.REST)
    else:
        canvas.paint(cv.both(glass, glass, random.uniform(0, 0.2)), cv.any_colour(random))
    shadow = cv.soft(ImageChops.offset(frame, 0, int(random.integers(1, 7))), 0.006)
    canvas.paint(cv.both(shadow, canvas.where(cv.SKIN), random.uniform(0, 0.4)), 0)
    glints = cv.picture(colour + random.uniform(0, 0.5) * random.random((40, 40, 1)) ** 4)
    canvas.paint(cv.soft(frame, 0.001), glints)
    # Labelled a little wide, since a missed frame stains the skin.
    canvas.labels.paste(cv.REST, mask=cv.area(*(cv.stroke(line, thickness + 0.005) for line in lines)))


def add_hat(canvas: Canvas, points: Array, random: Random, backdrop: Image.Image) -> None:
    unit, centre = _width(points), points[[127, 356]].mean(0)
    brim = points[[105, 334], 1].min() - unit * random.uniform(0.05, 0.55)
    half = max(abs(points[356, 0] - points[127, 0]) / 2, unit * 0.9) * random.uniform(1.05, 1.3)
    above = cv.area(np.array([[0, 0], [1, 0], [1, brim], [0, brim]]))
    canvas.paint(above, backdrop, cv.BACKGROUND)
    crown = cv.ellipse((centre[0], brim), (half, unit * random.uniform(0.9, 1.5)), random.uniform(2, 3.5))
    peak = cv.ellipse((centre[0], brim), (half * random.uniform(1, 1.8), unit * random.uniform(0.08, 0.22)))
    colour = cv.any_colour(random)
    canvas.paint(cv.both(cv.area(crown), above), _cloth(random, colour), cv.REST)
    canvas.paint(cv.area(peak), _cloth(random, colour * random.uniform(0.5, 1.1)), cv.REST)


def _cloth(random: Random, colour: Array) -> Image.Image:
    return cv.picture(
        colour * (1 + random.uniform(0, 0.2) * random.normal(size=(*random.integers(4, 40, 2), 1)))
    )


def add_hand(canvas: Canvas, points: Array, random: Random) -> None:
    unit, colour = _width(points), canvas.mean_colour(cv.SKIN) * random.uniform(0.9, 1.2)
    knuckles = points[random.choice([58, 288, 150, 379, 152])] + random.normal(0, 0.15, 2) * unit
    heading = (
        np.arctan2(*(points[numbering.NOSE_TIP] - knuckles)[::-1]) * 0.5 - np.pi / 4 + random.normal(0, 0.3)
    )
    along, across = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]]) * unit
    parts = [(cv.curve([knuckles - along * 3, knuckles - along * 0.8, knuckles + along * 0.1]), 0.85)]
    for finger in np.linspace(-0.33, 0.33, 4):
        root, reach = knuckles + across * finger, along * random.uniform(0.5, 1) + across * finger * 0.4
        parts.append((cv.curve([root - along * 0.1, root + reach / 2 + across * 0.05, root + reach]), 0.21))
    for path, width in parts:
        widths = unit * width * (1 - np.linspace(0, 0.97, len(path)) ** 14) ** 0.5
        outline = cv.area(cv.stroke(path, widths))
        canvas.paint(outline, colour * random.uniform(0.4, 0.7), cv.REST)
        canvas.paint(cv.both(cv.soft(cv.area(cv.stroke(path, widths * 0.8)), 0.006), outline), colour)


def add_beard(canvas: Canvas, points: Array, random: Random, contrast: float) -> None:
    unit, jaw = _width(points), points[numbering.OVAL[9:28]]
    drop = np.sin(np.linspace(0, np.pi, len(jaw)))[:, None] ** 2 * [0, unit * random.uniform(0, 0.8)]
    beard = cv.area(np.concatenate([jaw + drop, points[[147, 207, 206, 2, 426, 427, 376]]]))
    beard = cv.soft(ImageChops.subtract(beard, cv.area(points[numbering.LIPS])), 0.03 * contrast)
    colour = canvas.mean_colour(cv.HAIR) if random.random() < 0.6 else np.full(3, random.random())
    canvas.paint(cv.both(beard, beard, random.uniform(0.7, 1)), cv.strands(random, colour, contrast), cv.SKIN)


def add_wisps(canvas: Canvas, points: Array, random: Random) -> None:
    """Loose locks of the head's own hair, over the forehead and cheeks."""
    unit, hair = _width(points), np.argwhere(np.asarray(canvas.labels) == cv.HAIR)[:, ::-1] / cv.SIDE
    roots = hair[hair[:, 1] < points[numbering.FOREHEAD, 1]]
    if len(roots) < 2000:
        return
    texture = cv.strands(random, canvas.mean_colour(cv.HAIR), 0.25)
    for root in random.choice(roots, random.integers(2, 9)):
        fall = np.linspace(0, 1, 4)[:, None] * [random.normal(0, 0.3), random.uniform(0.7, 1.7)]
        path = cv.curve(root + (fall + random.normal(0, 0.06, (4, 2))) * unit)
        lock = cv.area(cv.stroke(path, np.linspace(1, 0.1, len(path)) * unit * random.uniform(0.04, 0.22)))
        canvas.paint(cv.soft(lock, 0.002), texture, cv.HAIR)


def add_tattoo(canvas: Canvas, pattern: Image.Image, random: Random) -> None:
    """Ink or make-up, which stays skin."""
    patches = (cv.ellipse(random.normal([0.5, 0.6], 0.12), random.uniform(0.015, 0.08, 2)) for _ in range(3))
    ink = cv.picture(random.normal(0.4, 2, (*random.integers(20, 110, 2),)))
    mask = cv.both(
        cv.both(cv.soft(cv.area(*patches), 0.004), ink), canvas.where(cv.SKIN), random.uniform(0.3, 0.8)
    )
    canvas.paint(mask, pattern)
