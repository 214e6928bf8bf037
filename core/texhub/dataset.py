"""A TexHub set on disk, as Hugging Face's `imagefolder` reads it. Needs no torch.

    NAME.png, metadata.jsonl               what was kept
    __rejected/NAME.png, metadata.jsonl    what was set aside; `datasets` skips folders named so
    __replaced/                            earlier versions of items whose settings changed

Each PNG holds its own record, so an item is whole or absent. The metadata files are only indexes, and are
mended from the PNGs after a crash, or when the user has moved or deleted some.
"""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from ..errors import AvatarTexError
from ..formats.files import file_digest, read_text, write_bytes
from ..formats.pictures import list_images

Record = dict[str, Any]

VERSION = 1
INDEX, REJECTED, REPLACED = "metadata.jsonl", "__rejected", "__replaced"
# Every row has every column, each with one type: `datasets` takes the types from the first rows.
EMPTY: Record = {
    "file_name": "", "version": VERSION, "prompt": "", "style": "", "words": "{}",
    "seed": -1, "item": -1, "noise_seed": -1, "settings": "{}", "settings_id": "",
    "layout": "", "score": 0.0, "rejected": "", "signature": "",
}  # fmt: skip

_CHUNK = "avatartex"
_CELLS = 12
_SAME_WITHIN = 3.0  # 8-bit levels, root mean square over the signature


class TextureSet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kept, self.rejected = _index(folder, ""), _index(folder / REJECTED, "moved here by hand")
        self._names = list(self.kept)
        self._signatures = np.zeros((len(self._names) + 256, 2 * 3 * _CELLS**2), np.float32)
        for row, record in enumerate(self.kept.values()):
            self._signatures[row] = np.frombuffer(base64.b64decode(record["signature"]), np.uint8)
        self._squares = (self._signatures**2).sum(1)
        self._state = self._folder_state()

    def changed_on_disk(self) -> bool:
        return self._state != self._folder_state()

    def get(self, name: str) -> Record | None:
        return self.kept.get(f"{name}.png") or self.rejected.get(f"{name}.png")

    def path(self, record: Record) -> Path:
        return self.folder / (REJECTED if record["rejected"] else "") / record["file_name"]

    def add(self, name: str, picture: Image.Image, record: Record) -> Record:
        """Saves a texture, setting it aside if `record` says so or a kept one is nearly the same."""
        if old := self.get(name):
            self._replace(old)
        signature = _signature(picture)
        record = (
            EMPTY | record | {"file_name": f"{name}.png", "signature": base64.b64encode(signature).decode()}
        )
        values = np.frombuffer(signature, np.uint8).astype(np.float32)
        if not record["rejected"] and (twin := self._twin(values)):
            record["rejected"] = f"near-duplicate: of {twin}"
        path = self.path(record)
        write_bytes(path, encode_item(picture, record))
        with (path.parent / INDEX).open("a", encoding="utf-8") as index:
            index.write(json.dumps(record) + "\n")
        (self.rejected if record["rejected"] else self.kept)[path.name] = record
        if not record["rejected"]:
            self._remember(path.name, values)
        self._state = self._folder_state()
        return record

    def _replace(self, old: Record) -> None:
        path = self.path(old)
        (self.folder / REPLACED).mkdir(exist_ok=True)
        path.replace(self.folder / REPLACED / f"{path.stem}-{file_digest(path)[:8]}.png")
        records = self.rejected if old["rejected"] else self.kept
        del records[path.name]
        _write_index(path.parent, records)
        if not old["rejected"]:
            self._squares[row := self._names.index(path.name)] = np.inf
            self._names[row] = ""

    def _twin(self, values: np.ndarray) -> str | None:
        if not (count := len(self._names)):
            return None
        distances = self._squares[:count] - 2 * self._signatures[:count] @ values + values @ values
        nearest = int(distances.argmin())
        return self._names[nearest] if distances[nearest] < _SAME_WITHIN**2 * len(values) else None

    def _remember(self, name: str, values: np.ndarray) -> None:
        if (row := len(self._names)) == len(self._signatures):
            self._signatures = np.concatenate([self._signatures, np.zeros_like(self._signatures)])
            self._squares = np.concatenate([self._squares, np.zeros_like(self._squares)])
        self._signatures[row], self._squares[row] = values, values @ values
        self._names.append(name)

    def _folder_state(self) -> list[int]:
        return [f.stat().st_mtime_ns for f in (self.folder, self.folder / REJECTED) if f.exists()]


def item_name(seed: int, item: int) -> str:
    return f"s{seed}_{item:06d}"


def encode_item(picture: Image.Image, record: Record) -> bytes:
    text, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text(_CHUNK, json.dumps(record))
    picture.save(buffer, "PNG", pnginfo=text, compress_level=2)
    return buffer.getvalue()


def record_in(picture: Image.Image) -> Record:
    record = EMPTY | json.loads(picture.info.get(_CHUNK, "{}"))
    if record["version"] != VERSION:
        raise AvatarTexError("This TexHub set was written by a newer AvatarTex. Update it.")
    return record


def _signature(picture: Image.Image) -> bytes:
    """Two tiny thumbnails: of the whole, and of the middle, where layouts have the face."""
    width, height = picture.size
    boxes = [(0, 0, width, height), (width * 0.3, height * 0.2, width * 0.7, height * 0.6)]
    picture = picture.convert("RGB")
    return b"".join(picture.resize((_CELLS, _CELLS), Image.Resampling.BOX, box).tobytes() for box in boxes)


def _index(folder: Path, reason: str) -> dict[str, Record]:
    """The record of each PNG in `folder`. `reason` is for rejects that have none; "" for the kept."""
    if not folder.is_dir():
        return {}
    lines = read_text(folder / INDEX).splitlines() if (folder / INDEX).exists() else []
    listed = {row["file_name"]: row for row in map(_row, lines) if row}
    records = {}
    for path in list_images(folder):
        if not (record := listed.get(path.name)):
            try:
                with Image.open(path) as picture:
                    signature = base64.b64encode(_signature(picture)).decode()
                    record = record_in(picture) | {"file_name": path.name, "signature": signature}
            except (OSError, SyntaxError, json.JSONDecodeError) as error:
                raise AvatarTexError(
                    f"{path} is damaged ({error}). Delete it, and it is made again."
                ) from error
            record["rejected"] = reason and (record["rejected"] or reason)
        records[path.name] = record
    if records != listed or len(lines) != len(listed):
        _write_index(folder, records)
    return records


def _row(line: str) -> Record | None:
    try:
        row = json.loads(line)
    except json.JSONDecodeError:
        return None  # cut short by a crash
    if not isinstance(row, dict) or row.get("version") != VERSION or not row.keys() >= EMPTY.keys():
        raise AvatarTexError(
            f"This folder's {INDEX} is not from this version of TexHub. Choose another folder."
        )
    return row


def _write_index(folder: Path, records: dict[str, Record]) -> None:
    write_bytes(folder / INDEX, "".join(json.dumps(record) + "\n" for record in records.values()).encode())
