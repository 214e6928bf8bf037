"""Draws random cartoon and anime heads, whose labels and landmarks are exact."""

import numpy as np
from PIL import Image, ImageChops
from scipy.spatial.transform import Rotation

from ...core.face import numbering
from . import canvas as cv
from .canvas import Array, Canvas, Random
from .features import draw_eyes, draw_mouth, draw_nose
from .sitter import SIDES, Sitter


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
    draw_nose(sitter)
    draw_mouth(sitter)
    brows = draw_eyes(sitter)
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
    draw_eyes(sitter)
    drawn = [n for side, _ in SIDES for n in numbering.EYE[side] + numbering.IRIS[side]]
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
        for _, sign in SIDES:  # tendons and collarbones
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
        for _, sign in SIDES:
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

    for _, sign in SIDES if ears else ():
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
        cheeks = (sitter.at(cv.ellipse((sign * 0.55, 0.45), (0.22, 0.11))) for _, sign in SIDES)
        canvas.paint(cv.both(cv.soft(cv.area(*cheeks), 0.015), head, random.uniform(0.1, 0.5)), (1, 0.4, 0.4))
    return head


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
    for _, sign in SIDES * random.integers(0, 3):
        strand = np.array(
            [[0.6, top - 0.2], [random.uniform(0.9, 1.1), -0.1], [random.uniform(0.7, 1.15), length]]
        )
        _lock(sitter, sitter.at(strand * [sign, 1]), random.uniform(0.12, 0.35), texture)
    if random.random() < 0.6:
        gloss = cv.area(cv.stroke(_skull(sitter, 0.8)[23:38] + random.normal(0, 0.005, (15, 2)), 0.025))
        canvas.paint(cv.both(cv.soft(gloss, random.uniform(0, 0.01)), canvas.where(cv.HAIR), 0.5), 1)
