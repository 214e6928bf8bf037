"""An endless supply of training examples: varied photos, drawings and things that are not heads."""

import io
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image, ImageChops, ImageEnhance, ImageFilter, ImageOps
from scipy.ndimage import map_coordinates

from ...core.face import numbering
from ...core.face.crop import Square
from ...core.face.landmarks import head_square
from ...core.face.parser import OUTSIDE, SIZE
from ...core.pixels import pixel_centres, spread
from . import canvas as cv
from . import props
from .canvas import Array, Canvas, Random
from .drawings import draw_head, redraw_eyes


@dataclass(frozen=True)
class Sources:
    photos: list[Canvas]
    scenery: list[Image.Image]  # pictures without a clear face
    lookalikes: list[Image.Image]  # crops of them that the detector took for a face
    mean_face: Array
    mirror: np.ndarray


def example(sources: Sources, random: Random) -> tuple[Canvas, bool]:
    """A crop as the parser gets it, and whether it shows an upright head."""
    backdrop, kind = _backdrop(sources, random), random.random()
    if kind < 0.08:
        image = sources.lookalikes[random.integers(len(sources.lookalikes))] if kind < 0.055 else backdrop
        blank = Canvas(image.resize((cv.SIDE, cv.SIDE)), Image.new("L", backdrop.size, cv.UNKNOWN))
        return _frame(blank, sources, random, 0), False
    if kind < 0.5:
        canvas = draw_head(sources.mean_face, backdrop, random)
    else:
        canvas = _vary_photo(sources.photos[random.integers(len(sources.photos))], backdrop, random)
        if canvas.points is not None and _frontal_and_bare(canvas, canvas.points) and random.random() < 0.4:
            _paint_out_eyes(canvas, canvas.points)
            redraw_eyes(canvas, canvas.points, sources.mean_face, random)
    if random.random() < 0.15:
        props.add_tattoo(canvas, _backdrop(sources, random), random)
    _dress(canvas, backdrop, random, photo=kind >= 0.5)
    _relight(canvas, random)
    if random.random() < 0.02:
        turned = _frame(canvas, sources, random, random.uniform(0.4, 1.6) * np.pi)
        return Canvas(turned.image, Image.new("L", turned.labels.size, cv.UNKNOWN)), False
    return _frame(canvas, sources, random, 0), True


def _backdrop(sources: Sources, random: Random) -> Image.Image:
    kind = random.random()
    if kind < 0.5:
        colour = np.ones(3) if kind < 0.1 else cv.any_colour(random)
        return cv.picture(colour + random.normal(0, 0.05, (2, 2, 1)) * (kind > 0.35))
    image = sources.scenery[random.integers(len(sources.scenery))]
    side = min(image.size) * random.uniform(0.3, 1)
    left, top = random.random(2) * (np.array(image.size) - side)
    return image.resize((cv.SIDE, cv.SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))


def _vary_photo(photo: Canvas, backdrop: Image.Image, random: Random) -> Canvas:
    canvas = replace(photo, image=photo.image.copy(), labels=photo.labels.copy())
    for label, chance in ((cv.HAIR, 0.35), (cv.REST, 0.3), (cv.SKIN, 0.2)):
        if random.random() < chance:
            colour = {cv.HAIR: cv.hair_colour, cv.REST: cv.any_colour, cv.SKIN: cv.skin_colour}[label](random)
            values = np.asarray(canvas.image, np.float32) / 255
            tinted = colour * ((values + 0.08) / (canvas.mean_colour(label) + 0.08)) ** 0.8
            canvas.paint(cv.soft(canvas.where(label), 0.002), cv.picture(tinted))
    if random.random() < 0.35:
        gone = canvas.where(cv.BACKGROUND, cv.BEYOND)
        if random.random() < 0.2:  # a bust without a body
            gone = ImageChops.lighter(
                gone, cv.both(canvas.where(cv.REST), cv.area(cv.ellipse((0.5, 1), (1, 0.4), 9)))
            )
        canvas.paint(cv.soft(gone, 0.002), backdrop, cv.BACKGROUND)
    if canvas.points is not None:
        if random.random() < 0.16:
            _shave(canvas, canvas.points, backdrop, random)
        if random.random() < 0.33:
            _caricature(canvas, canvas.points, random)
    if random.random() < 0.15:
        canvas.image = _paint_over(canvas.image, random)
    return canvas


def _frontal_and_bare(canvas: Canvas, points: Array) -> bool:
    widths = [np.ptp(points[ring, 0]) for ring in numbering.EYE.values()]
    labels = [canvas.labels.getpixel((int(x), int(y))) for x, y in points[[468, 473]] * cv.SIDE]
    return bool(min(widths) > 0.8 * max(widths) and labels == [cv.SKIN, cv.SKIN])


def _skin_fill(canvas: Canvas, known: Image.Image) -> Array:
    """The colours of the `known` part, spread over the whole canvas at a quarter of its size."""
    small = torch.from_numpy(np.asarray(canvas.image.reduce(4), np.float32) / 255)
    weight = torch.from_numpy(np.array(known.reduce(4).filter(ImageFilter.MinFilter(5)))) / 255
    return spread(small, weight).numpy()


def _paint_out_eyes(canvas: Canvas, points: Array) -> None:
    eyes = cv.area(*(points[ring] for ring in numbering.EYE.values())).filter(ImageFilter.MaxFilter(9))
    fill = _skin_fill(canvas, ImageChops.subtract(canvas.where(cv.SKIN), eyes))
    canvas.paint(cv.soft(eyes, 0.004), cv.picture(fill))


def _shave(canvas: Canvas, points: Array, backdrop: Image.Image, random: Random) -> None:
    """Cuts the hair down to the skull, and mostly takes it off."""
    temples, top = points[[127, 356]], points[numbering.FOREHEAD]
    height = np.linalg.norm(top - points[numbering.CHIN])
    centre = np.array([temples[:, 0].mean(), top[1] + height * 0.2])
    skull = cv.area(
        cv.ellipse(centre, (max(np.ptp(temples[:, 0]) * 0.53, height * 0.42), height * 0.47), 2.2)
    )
    scalp = cv.picture(_skin_fill(canvas, canvas.where(cv.SKIN)) + random.normal(0, 0.008, (128, 128, 1)))
    canvas.paint(ImageChops.invert(ImageChops.lighter(skull, canvas.where(cv.SKIN))), backdrop, cv.BACKGROUND)
    bare = ImageChops.subtract(skull, canvas.where(cv.SKIN))
    if random.random() < 0.65:
        canvas.paint(
            cv.both(cv.soft(cv.soft(bare, 0.012).point(lambda v: 255 * (v > 0)), 0.01), skull), scalp, cv.SKIN
        )
    else:
        canvas.paint(cv.soft(bare, 0.003), cv.strands(random, cv.hair_colour(random) * 0.6, 0.15), cv.HAIR)


def _caricature(canvas: Canvas, points: Array, random: Random) -> None:
    """Larger eyes, and a smaller nose, mouth and jaw."""
    amount = random.uniform(0.2, 1)
    unit = np.linalg.norm(points[numbering.FOREHEAD] - points[numbering.CHIN]) / 2.4
    eyes = np.array([0.33, 0.62]) * amount * random.uniform(0.6, 1.05, 2)
    bumps = [
        (points[ring].mean(0), (np.ptp(points[ring, 0]) * 0.8, 0.27 * unit), eyes)
        for ring in numbering.EYE.values()
    ]
    for number, reach in ((numbering.NOSE_TIP, (0.3, 0.25)), (13, (0.45, 0.25)), (17, (1.1, 0.7))):
        bumps.append((points[number], np.array(reach) * unit, -amount * random.uniform(0, 0.4, 2)))

    def pull(xy: Array) -> Array:
        falloffs = (np.exp(-0.5 * (((xy - c) / reach) ** 2).sum(-1, keepdims=True)) for c, reach, _ in bumps)
        return np.sum([f * (xy - c) * gain for f, (c, _, gain) in zip(falloffs, bumps, strict=True)], 0)

    grid = pixel_centres((cv.SIDE, cv.SIDE)).numpy() / cv.SIDE
    source = np.moveaxis((grid - pull(grid))[..., ::-1], -1, 0) * cv.SIDE - 0.5
    canvas.image = Image.merge(
        "RGB",
        [
            Image.fromarray(map_coordinates(band, source, order=1, mode="nearest"))
            for band in canvas.image.split()
        ],
    )
    canvas.labels = Image.fromarray(map_coordinates(canvas.labels, source, order=0, mode="nearest"))
    moved = points
    for _ in range(40):
        moved = (moved + points + pull(moved)) / 2
    canvas.points, canvas.stylized = moved, 0.65 * amount


def _paint_over(image: Image.Image, random: Random) -> Image.Image:
    """Flat colours with dark lines, as in an illustration."""
    smooth = image.filter(ImageFilter.MedianFilter(3))
    flat = smooth.quantize(int(random.integers(8, 32)), Image.Quantize.FASTOCTREE).convert("RGB")
    lines = ImageChops.subtract(cv.soft(smooth, 0.006), smooth, random.uniform(0.15, 0.6)).convert("L")
    return ImageChops.subtract(flat, lines.convert("RGB"))


def _dress(canvas: Canvas, backdrop: Image.Image, random: Random, photo: bool) -> None:
    points = canvas.points
    if points is None:
        return
    if random.random() < (0.12 if photo else 0.04):
        props.add_beard(canvas, points, random, 0.3 if photo else 0.05)
    if photo and random.random() < 0.15:
        props.add_wisps(canvas, points, random)
    if random.random() < (0.3 if photo else 0.17):
        props.add_spectacles(canvas, points, random)
    if random.random() < 0.06:
        props.add_hat(canvas, points, random, backdrop)
    if random.random() < 0.06:
        props.add_hand(canvas, points, random)


def _relight(canvas: Canvas, random: Random) -> None:
    if random.random() < 0.18:
        x, y = np.meshgrid(*[np.linspace(-1, 1, 64)] * 2)
        side = x * random.normal() + y * random.normal(0, 0.5) + random.normal(0, 0.15) + 0.1 * np.sin(y * 9)
        shadow = cv.picture((0.5 + side * random.uniform(1, 15)).clip(0, 1) * random.uniform(0.3, 0.75))
        canvas.paint(cv.both(shadow, cv.soft(canvas.where(cv.SKIN, cv.HAIR, cv.REST, cv.UNKNOWN), 0.002)), 0)
    image = canvas.image
    if random.random() < 0.07:  # ink, stone or metal
        image = ImageOps.colorize(image.convert("L"), (0, 0, 0), cv.rgb(0.6 + 0.5 * cv.any_colour(random)))
    image = ImageEnhance.Color(image).enhance(random.uniform(0.6, 1.3))
    ramp = np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.22)) * random.normal(1, 0.05, (3, 1))
    canvas.image = image.point((ramp.clip(0, 1) * 255).astype(int).ravel().tolist())


def _frame(canvas: Canvas, sources: Sources, random: Random, angle: float) -> Canvas:
    """Crops about as `head_square` does, or closer, and degrades the picture."""
    head = Square(0.5, 0.5, 1) if canvas.points is None else head_square(torch.from_numpy(canvas.points))
    zoom = random.uniform(0.52, 0.72) if random.random() < 0.35 else random.uniform(0.85, 1.1)
    x, y = np.array([head.x, head.y]) + random.normal(0, 0.025, 2)
    square = Square(x, y, head.side * zoom, head.angle + angle + random.normal(0, 0.1), random.random() < 0.5)
    origin, right, down = square.to_image(torch.tensor([[0.0, 0], [1, 0], [0, 1]])).numpy() * cv.SIDE
    matrix = np.column_stack([(right - origin) / cv.SIDE, (down - origin) / cv.SIDE, origin]).ravel().tolist()
    if random.random() < 0.2:
        box = cv.area(cv.ellipse(random.normal(0.5, 0.04, 2), random.uniform(0.3, 0.45, 2), 40))
        canvas.labels.paste(cv.BEYOND, mask=ImageChops.invert(box))
    size, affine = canvas.image.size, Image.Transform.AFFINE
    labels = canvas.labels.transform(size, affine, matrix, fillcolor=cv.BEYOND)
    image = canvas.image.transform(size, affine, matrix, Image.Resampling.BILINEAR)
    image.paste(cv.rgb(OUTSIDE), mask=labels.point(lambda value: 255 * (value == cv.BEYOND)))
    side = int(min(random.uniform(130, 600) * zoom, SIZE))
    stored = io.BytesIO()
    image.resize((side, side), Image.Resampling.BICUBIC).save(
        stored, "JPEG", quality=int(random.integers(65, 100))
    )
    points = canvas.points
    if points is not None:
        points = square.from_image(
            torch.from_numpy(points[sources.mirror] if square.mirrored else points)
        ).numpy()
    return Canvas(
        Image.open(stored).resize((SIZE, SIZE), Image.Resampling.BILINEAR), labels, points, canvas.stylized
    )
