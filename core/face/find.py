"""From a picture to a `Face`."""

from dataclasses import replace

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..formats.pins import Pins
from ..progress import Progress, share, silent
from . import numbering
from .choose import Choice, NoFaceError, choose_face
from .drawn import correct
from .face import Face
from .landmarks import MARGIN, face_square, head_square, steady_landmarks
from .masks import head_masks
from .models import FaceModels, load_face_models
from .own_masks import with_own_masks
from .parser import KEY_POINTS
from .pinning import Pinned, apply_pins, pinned_landmarks, pins_belong, pins_suffice
from .reading import Reading, read_head
from .search import search
from .spectacles import wears_spectacles
from .warp import place_mean_face
from .window import Window

__all__ = ["MIN_FACE_PIXELS", "FaceModels", "NoFaceError", "find_face", "find_landmarks", "load_face_models"]

MIN_FACE_PIXELS = 40  # from forehead to chin
_CLOSE_UP = 0.6  # of the head's square
_DRAWN = 0.12  # the parser's `stylized` from which it looks again, closer
_FAR_APART = 0.08  # of the face's size. Where both networks are right they are within 0.03
_GUESS = 0.3  # the weight of a landmark that only follows others


@torch.no_grad()
def find_landmarks(image: Tensor, models: FaceModels, *, near: Tensor | None = None) -> Tensor:
    """MediaPipe's landmarks of the clearest face in `image` [H,W,3]: [478,3], x, y and depth in pixels.

    `near` [478,2] says roughly where they are, and saves the search.
    """
    if near is None:
        found, _ = next(search(image, models))
        likely = [one for one in found if one.score > 0.5]
        if not likely:
            raise NoFaceError
        near = max(likely, key=lambda one: one.merit).landmarks.points
    return steady_landmarks(image, near, models)


@torch.no_grad()
def find_face(
    image: Tensor,
    models: FaceModels,
    *,
    index: int = 0,
    landmarks: Tensor | None = None,
    mask: Tensor | None = None,
    skin: Tensor | None = None,
    hair: Tensor | None = None,
    pins: Pins | None = None,
    progress: Progress = silent,
) -> Face:
    """The `index`th largest face in `image` [H,W,3], which may stay on the CPU.

    `landmarks` [468 or 478, 2 or 3], in pixels, stand in for the search and are kept as they are.
    `mask` (the person, or its inverse), `skin` and `hair` are the user's: [h,w], of any size.
    Of `pins`, only those made for this picture count.
    """
    _check_image(image)
    pinned, mean_face = pinned_landmarks(pins, image), models.parser.mean_face
    if landmarks is None:
        choice = _choose(image, models, index, pinned, share(progress, 0, 0.3))
        points, depths, weights = _starting_landmarks(image, choice, pinned, models)
    else:
        choice = Choice(None, None)
        points, depths, weights = _given_landmarks(landmarks.to(models.device), mean_face)
    _check_size(points)
    progress(0.3)
    readings = [choice.reading or read_head(image, head_square(points), models)]
    if choice.points is not None and (better := _second_opinion(image, readings[0], points, models)):
        choice, readings = Choice(None, better), [better]
        points, depths, weights = _starting_landmarks(image, choice, pinned, models)
    stylized = readings[0].stylized
    drawn = stylized > _DRAWN and (choice.points is not None or choice.reading is not None)
    progress(0.6)
    if drawn or wears_spectacles(readings[0], points):
        rough = readings[0].landmarks(models) if drawn else points
        readings.append(read_head(image, head_square(rough).scaled(_CLOSE_UP), models))
    if drawn:
        stylized = (stylized + readings[1].stylized) / 2
        points = correct(image, points, readings[1], stylized, mean_face)
    progress(0.8)
    if pinned:
        points = apply_pins(points, pinned, mean_face)
    window = Window.around(readings[0].square, image)
    masks = head_masks(image, window, readings, points, models)
    stylized = min(max((stylized - 0.08) / 0.8, 0), 1)  # the parser never quite reaches either end
    face = Face(image, points, depths, weights, window.box, masks, pinned, stylized)
    face = with_own_masks(face, window, mask, {"skin": skin, "hair": hair})
    weights = weights * _visibility(face)
    weights[list(pinned)] = 1
    progress(1)
    return replace(face, weights=weights)


def _check_image(image: Tensor) -> None:
    if image.ndim != 3 or image.shape[2] != 3:
        raise AvatarTexError(f"The picture has the shape {tuple(image.shape)}. Give one RGB image, [H,W,3].")
    if min(image.shape[:2]) < MIN_FACE_PIXELS:
        raise AvatarTexError(
            f"The picture is only {image.shape[1]} x {image.shape[0]} pixels. "
            f"Use one in which the face is at least {MIN_FACE_PIXELS} pixels high."
        )
    if not image[:: len(image) // 256 + 1].sum().isfinite():
        raise AvatarTexError("The picture holds values that are not numbers. Check the step that made it.")


def _check_size(points: Tensor) -> None:
    size = face_square(points).side / MARGIN
    if size < MIN_FACE_PIXELS:
        raise AvatarTexError(
            f"The face is too small: {size:.0f} pixels high. "
            f"Use a picture in which it has at least {MIN_FACE_PIXELS}, and better 300 or more."
        )


def _choose(image: Tensor, models: FaceModels, index: int, pinned: Pinned, progress: Progress) -> Choice:
    """The face to use. It is empty if the pins are to place one alone."""
    try:
        choice = choose_face(image, models, index, progress)
    except NoFaceError:
        if pins_suffice(pinned):
            return Choice(None, None)
        if pinned:
            raise NoFaceError(
                "No face was found in the picture, and its pins are too few to place one. "
                "Place at least three that are not in a line, such as both irises and the chin."
            ) from None
        raise
    rough = choice.reading.landmarks(models) if choice.reading else choice.points
    if rough is not None and pins_suffice(pinned) and not pins_belong(pinned, rough[:, :2]):
        return Choice(None, None)
    return choice


def _starting_landmarks(
    image: Tensor, choice: Choice, pinned: Pinned, models: FaceModels
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Landmarks [478,2], depths and weights, from the best source at hand."""
    weights = torch.full([numbering.COUNT], _GUESS, device=models.device)
    if choice.points is not None:
        found = steady_landmarks(image, choice.points, models)
        return found[:, :2], found[:, 2], torch.ones_like(weights)
    if choice.reading:
        weights[KEY_POINTS] = 1
        return choice.reading.landmarks(models), None, weights
    targets = weights.new_tensor(list(pinned.values()))
    return place_mean_face(list(pinned), targets, models.parser.mean_face), None, weights


def _second_opinion(image: Tensor, reading: Reading, points: Tensor, models: FaceModels) -> Reading | None:
    """The parser's reading, if it finds a photo's face far from MediaPipe's `points` [478,2].

    On a profile MediaPipe may invent a face on the cheek.
    """
    gap = (reading.points - points[KEY_POINTS]).norm(dim=1).median() / face_square(points).side * MARGIN
    if gap < _FAR_APART or reading.stylized > 0.5:
        return None
    for _ in range(2):  # its first framing was MediaPipe's
        reading = read_head(image, head_square(reading.landmarks(models)), models)
    return reading if reading.presence > 0 else None


def _given_landmarks(given: Tensor, mean_face: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
    """Landmarks [478,2], depths and weights. Missing irises look straight ahead."""
    shapes = [(count, axes) for count in (numbering.ON_SKIN, numbering.COUNT) for axes in (2, 3)]
    if given.shape not in shapes or not given.isfinite().all():
        raise AvatarTexError(
            f"The landmarks are {tuple(given.shape)} values, or not all numbers. "
            f"Give MediaPipe's {numbering.ON_SKIN} or {numbering.COUNT} points, in pixels."
        )
    points, weights = given.float(), torch.ones(numbering.COUNT, device=given.device)
    if len(given) == numbering.ON_SKIN:
        weights[numbering.ON_SKIN :] = _GUESS
        for side, iris in numbering.IRIS.items():
            eye, mean_eye = points[numbering.EYE[side]], mean_face[numbering.EYE[side]]
            scale = (eye[0] - eye[8]).norm() / (mean_eye[0] - mean_eye[8]).norm()
            points = torch.cat(
                [points, eye.mean(0) + (mean_face[iris] - mean_eye.mean(0))[:, : eye.shape[1]] * scale]
            )
    return points[:, :2], points[:, 2] if points.shape[1] == 3 else None, weights


def _visibility(face: Face) -> Tensor:
    """Less than 1 for landmarks under hair, a hand or dark glasses, or beyond the picture: [478]."""
    points = face.landmarks
    # Outline points sit on the skin's edge, so each is judged a little way in. Thin frames hide nothing.
    inward = points[numbering.NOSE_BRIDGE].mean(0) - points
    bare = torch.stack([face.mask_at("skin", points + inward * step) for step in (0.02, 0.07, 0.12)]).amax(0)
    return 0.25 + 0.75 * bare
