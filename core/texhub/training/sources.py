"""Where training textures come from: a folder, or a StyleGAN."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from ...errors import AvatarTexError
from ...formats.files import read_text
from ...formats.images import load_image
from ...formats.pictures import list_images
from ...networks.stylegan.generator import Generator
from ...pixels import resize

_KEPT_BYTES = 1 << 30  # a set up to this size is decoded only once


class Source(Protocol):
    layout: str
    identity: str  # changes when the textures do

    def __len__(self) -> int: ...

    def read(self, indices: list[int], size: int) -> Tensor:
        """Textures [N,size,size,3]."""


class TextureFolder:
    """The pictures that a folder's `metadata.jsonl` lists, or without one, all pictures in the folder."""

    def __init__(self, folder: Path, layout: str) -> None:
        if not folder.is_dir():
            raise AvatarTexError(f"{folder} is not a folder. Give a folder of textures.")
        table = folder / "metadata.jsonl"
        self.paths = _listed(table, layout) if table.is_file() else list_images(folder)
        if not self.paths:
            raise AvatarTexError(f"{folder} holds no pictures. Give a folder of textures.")
        self.layout, self.identity = layout, files_identity(self.paths)
        self._kept: dict[tuple[int, int], Tensor] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, indices: list[int], size: int) -> Tensor:
        with ThreadPoolExecutor() as pool:
            return torch.stack(list(pool.map(self._bytes, indices, [size] * len(indices)))) / 255

    def _bytes(self, index: int, size: int) -> Tensor:
        if (index, size) in self._kept:
            return self._kept[index, size]
        image = load_image(self.paths[index])
        if image.shape[0] != image.shape[1]:
            raise AvatarTexError(f"{self.paths[index]} is not square, so it is no texture. Take it out.")
        texture = (resize(image, (size, size)) * 255).round().byte()
        if texture.numel() * len(self) <= _KEPT_BYTES:
            self._kept[index, size] = texture
        return texture


class GeneratorSamples:
    """The textures of seeds 0 to `count` - 1."""

    def __init__(self, generator: Generator, count: int) -> None:
        self.generator, self.count, self.layout = generator, count, generator.layout
        digest = hashlib.sha256(str(count).encode())
        for tensor in generator.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.identity = digest.hexdigest()

    def __len__(self) -> int:
        return self.count

    def read(self, indices: list[int], size: int) -> Tensor:
        return torch.stack([resize(self.generator.sample(index), (size, size)) for index in indices])


def files_identity(paths: list[Path]) -> str:
    """A digest of the files' names and sizes, which survives copying them to another machine."""
    return hashlib.sha256(
        json.dumps([(path.name, path.stat().st_size) for path in paths]).encode()
    ).hexdigest()


def _listed(table: Path, layout: str) -> list[Path]:
    paths = []
    for number, line in enumerate(read_text(table).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            path = table.parent / row["file_name"].replace("\\", "/")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AvatarTexError(
                f"Line {number} of {table} is not JSON with a file_name. Correct it."
            ) from None
        if not path.is_file():
            raise AvatarTexError(f"{table} lists {path.name}, which is missing. Take line {number} out.")
        if (row.get("layout") or layout) != layout:
            raise AvatarTexError(
                f"{path.name} is in the UV layout {row['layout']}, not {layout}. Give its --template."
            )
        paths.append(path)
    return sorted(paths)
