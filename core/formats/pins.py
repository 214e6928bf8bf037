"""Pins: points that the user has placed on a picture, as JSON.

    {"version": 1, "pictures": [{"fingerprint": "512x512:...", "points": {"chin": [250.5, 470]}}]}

Points are (x, y) in pixels of the upright picture. Left and right are the subject's own.
"""

import base64
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import AvatarTexError
from ..pixels import resize
from .files import reading

VERSION = 1

# The landmark that each pin stands for.
PIN_LANDMARKS = {
    "right_eye_outer": 33, "right_eye_top": 159, "right_eye_inner": 133, "right_eye_bottom": 145,
    "left_eye_outer": 263, "left_eye_top": 386, "left_eye_inner": 362, "left_eye_bottom": 374,
    "right_iris": 468, "left_iris": 473,
    "right_brow_outer": 70, "right_brow_middle": 105, "right_brow_inner": 107,
    "left_brow_outer": 300, "left_brow_middle": 334, "left_brow_inner": 336,
    "nose_bridge": 168, "nose_tip": 4, "nose_base": 2, "right_nose_wing": 129, "left_nose_wing": 358,
    "right_mouth_corner": 61, "left_mouth_corner": 291,
    "upper_lip_top": 0, "upper_lip_bottom": 13, "lower_lip_top": 14, "lower_lip_bottom": 17,
    "forehead": 10, "chin": 152,
    "right_temple": 21, "right_cheek": 234, "right_jaw": 58, "right_chin": 150,
    "left_temple": 251, "left_cheek": 454, "left_jaw": 288, "left_chin": 379,
}  # fmt: skip

_CELLS = 32
_FINGERPRINT = re.compile(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8}):([A-Za-z0-9+/]{1366}==)")
_MAX_CHARACTERS = 20_000_000
_REDO = "Place the pins again in the Find Face node."


@dataclass(frozen=True)
class PicturePins:
    """The pins of one picture."""

    fingerprint: str
    points: dict[str, tuple[float, float]]


Pins = Sequence[PicturePins]


def fingerprint(image: Tensor) -> str:
    """Identifies `image` [H,W,3] by its size and a grey thumbnail."""
    grey = (_thumbnail(image).mean(1) * 255).round().byte()
    return f"{image.shape[1]}x{image.shape[0]}:{base64.b64encode(bytes(grey.tolist())).decode()}"


def pins_for(pins: Pins, image: Tensor) -> PicturePins | None:
    """The entry of `pins` that was made for `image` [H,W,3], if any."""
    size = f"{image.shape[1]}x{image.shape[0]}:"
    candidates = [entry for entry in pins if entry.fingerprint.startswith(size)]
    if not candidates:
        return None
    thumbnail = _thumbnail(image)
    best = min(reversed(candidates), key=lambda entry: _mismatch(entry.fingerprint, thumbnail))
    return best if _mismatch(best.fingerprint, thumbnail) <= 1 else None


def _thumbnail(image: Tensor) -> Tensor:
    """[cells * cells, 3], from at most about 2048 rows and columns."""
    rows, columns = (max(n // 1024, 1) for n in image.shape[:2])
    return resize(image[::rows, ::columns, :3].cpu().float(), (_CELLS, _CELLS)).flatten(0, 1).clamp(0, 1)


def _mismatch(stored: str, thumbnail: Tensor) -> float:
    """At most 1 for the same picture.

    Loaders round JPEG differently, and only some apply a colour profile. So a moderate change of all
    colours is let through, but hardly any change of one place.
    """
    grey = torch.tensor(list(base64.b64decode(stored.partition(":")[2]))) / 255
    change = grey - thumbnail.mean(1)
    red, green, blue = thumbnail.T
    terms = torch.stack([torch.ones_like(red), red, green, blue], 1)
    terms = (terms[:, :, None] * terms[:, None]).flatten(1)
    tone = terms @ torch.linalg.solve(terms.T @ terms + 1e-3 * torch.eye(16), terms.T @ change)
    return max(float(change.abs().max()) * 255 / 32, float((change - tone).abs().max()) * 255 / 4)


def dump_pins(pins: Pins) -> str:
    """`pins` as JSON text."""
    pictures = [{"fingerprint": entry.fingerprint, "points": entry.points} for entry in pins]
    return json.dumps({"version": VERSION, "pictures": pictures}, indent=1)


def load_pins(path: Path) -> Pins:
    """Reads a pins file, or as much of it as shows that it is none."""
    with reading(path), path.open("rb") as file:
        return parse_pins(file.read(_MAX_CHARACTERS + 1))


def parse_pins(text: str | bytes) -> Pins:
    """Reads pins from JSON text. Blank text holds none."""
    if len(text) > _MAX_CHARACTERS:
        raise AvatarTexError(f"The pins are longer than {_MAX_CHARACTERS:,} characters. Is this a pins file?")
    if not text.strip():
        return ()
    try:
        document = json.loads(text, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise AvatarTexError(f"The pins are not valid JSON ({error}). {_REDO}") from error
    if not isinstance(document, dict) or not isinstance(document.get("pictures"), list):
        raise AvatarTexError(f'The pins need a "version" and a list of "pictures". {_REDO}')
    if document.get("version") != VERSION:
        raise AvatarTexError(f"The pins are not of version {VERSION}. Update AvatarTex, or place them again.")
    return tuple(_picture(entry) for entry in document["pictures"])


def _picture(entry: Any) -> PicturePins:
    if not isinstance(entry, dict) or not isinstance(entry.get("points"), dict):
        raise AvatarTexError(f'Each picture in the pins needs a "fingerprint" and "points". {_REDO}')
    found = _FINGERPRINT.fullmatch(str(entry.get("fingerprint")))
    if not found:
        raise AvatarTexError(f"A picture in the pins has a missing or damaged fingerprint. {_REDO}")
    size = int(found[1]), int(found[2])
    return PicturePins(found[0], {name: _point(name, xy, size) for name, xy in entry["points"].items()})


def _point(name: str, xy: Any, size: tuple[int, int]) -> tuple[float, float]:
    if name not in PIN_LANDMARKS:
        raise AvatarTexError(
            f"There is no pin called {name[:40]!r}. The pins are: {', '.join(PIN_LANDMARKS)}."
        )
    if not isinstance(xy, list) or [type(n) for n in xy] != [float, float] or not all(map(math.isfinite, xy)):
        raise AvatarTexError(f"The pin {name} is not a pair of numbers. Write it as [x, y], in pixels.")
    # A chin or forehead that the frame cuts off may lie some way outside.
    if not all(-length <= n <= 2 * length for n, length in zip(xy, size, strict=True)):
        raise AvatarTexError(f"The pin {name} lies far outside its picture. Write it as [x, y], in pixels.")
    return xy[0], xy[1]
