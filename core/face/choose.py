"""Picks one face among what the search turns up."""

from dataclasses import dataclass

from torch import Tensor

from ..errors import AvatarTexError
from ..progress import Progress, silent
from .crop import Square
from .landmarks import head_square
from .models import FaceModels
from .reading import Reading, read_head
from .search import Candidate, search

_OPINIONS_PER_ROUND = 2
_DOUBTFUL = 0.55  # detector scores below this are seldom faces


class NoFaceError(AvatarTexError):
    """The picture shows no face that the networks know. Pins can still place one."""

    def __init__(
        self,
        message: str = "No face was found in the picture. Use a portrait that shows the whole face, "
        "or place at least three pins on it in the Find Face node (--pins on the command line).",
    ) -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Choice:
    """At least one of the two is known."""

    points: Tensor | None  # [478,3] MediaPipe's
    reading: Reading | None  # the parser's, if it has been asked


def choose_face(image: Tensor, models: FaceModels, index: int, progress: Progress = silent) -> Choice:
    """The `index`th largest face in `image` [H,W,3]. The parser judges the uncertain ones."""
    if index < 0:
        raise AvatarTexError(
            f"The face index is {index}. Use 0 for the largest face, 1 for the next, and so on."
        )
    readings: dict[Candidate, Reading] = {}
    faces: list[Candidate] = []
    for number, (found, unseen_size) in enumerate(search(image, models, progress)):
        certain = [one for one in found if one.certain]
        size_to_beat = certain[index].square.side if len(certain) > index else 0
        least = _DOUBTFUL if certain or number else 0
        open_cases = [one for one in found if not one.certain and one not in readings]
        open_cases = [one for one in open_cases if one.square.side > size_to_beat and one.score > least]
        for one in sorted(open_cases, key=lambda one: -one.merit)[: _OPINIONS_PER_ROUND + index]:
            readings[one] = read_head(image, head_square(one.landmarks.points), models)
        faces = [one for one in found if one.certain or (one in readings and readings[one].presence > 0)]
        if len(faces) > index and faces[index].square.side >= unseen_size:
            return Choice(faces[index].landmarks.points, readings.get(faces[index]))
    if not faces and (reading := _undetected_head(image, models)):
        if index == 0:
            return Choice(None, reading)
    elif not faces:
        raise NoFaceError
    count = max(len(faces), 1)
    raise AvatarTexError(
        f"Face index {index} was asked for, but the picture shows {count} face{'s' * (count > 1)}. "
        f"Use an index from 0 (the largest) to {count - 1}."
    )


def _undetected_head(image: Tensor, models: FaceModels) -> Reading | None:
    """The detector misses some drawings outright. The parser finds those that fill the picture."""
    height, width = image.shape[:2]
    side = min(height, width) * 1.15
    glance = read_head(image, Square(width / 2, min(height, width * 1.2) / 2, side), models)
    if glance.presence < -2:
        return None
    square = head_square(glance.landmarks(models))
    reading = read_head(image, square, models) if side / 8 < square.side < side * 4 else None
    return (
        reading if reading and reading.presence > 2 and reading.scatter.median() < square.side / 50 else None
    )
