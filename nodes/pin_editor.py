"""What Find Face sends to its pin editor, `web/pin_editor.js`."""

import uuid
from pathlib import Path
from typing import Any

import folder_paths
from server import PromptServer
from torch import Tensor

from ..core.face.face import Face
from ..core.face.pinning import starting_points
from ..core.formats.images import save_image
from ..core.formats.pins import PIN_LANDMARKS, Pins, fingerprint, pins_for
from ..core.pixels import resize

WIDGET = "AVATARTEX_PINS"
KEY = "avatartex_pins"

_LONGEST_SIDE = 1024


def describe(image: Tensor, face: Face | None, pins: Pins) -> dict[str, Any]:
    """The picture `image` [H,W,3], and where each pin's handle starts."""
    whole = (0, 0, image.shape[1], image.shape[0])
    # A large picture is sent small, with the head sharper on top.
    boxes = [whole, face.window] if face and face.window != whole and max(whole) > _LONGEST_SIDE else [whole]
    known = pins_for(pins, image)
    return {
        "fingerprint": known.fingerprint if known else fingerprint(image),
        "found": face is not None,
        "window": face.window if face else whole,
        "layers": [{"box": box, "file": _save(image[box[1] : box[3], box[0] : box[2]])} for box in boxes],
        "points": (
            dict(zip(PIN_LANDMARKS, face.landmarks[list(PIN_LANDMARKS.values())].tolist(), strict=True))
            if face
            else starting_points(image)
        ),
    }


def send(node_id: str, pictures: list[dict[str, Any]]) -> None:
    """For a node that is about to fail: the host shows only the results of those that succeed."""
    server = PromptServer.instance
    if server.client_id is not None:
        server.send_sync(KEY, {"node": node_id, "pictures": pictures}, server.client_id)


def _save(image: Tensor) -> str:
    scale = min(_LONGEST_SIDE / max(image.shape[:2]), 1)
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    name = f"avatartex_{uuid.uuid4().hex}.jpg"
    save_image(resize(image, (height, width)), Path(folder_paths.get_temp_directory(), name))
    return name
