"""A reconstructed head, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..asset.asset import Asset
from ..asset.export import asset_files
from ..asset.render import preview
from ..errors import AvatarTexError
from ..formats.files import atomic_folder, json_bytes, write_bytes
from ..formats.images import png_bytes
from ..head import Head
from ..headless.folders import REPORT


@dataclass(frozen=True, eq=False)
class Reconstruction:
    head: Head
    texture: Tensor  # [S,S,3]
    confidence: Tensor  # [S,S] how well the pictures showed each texel
    asset: Asset
    report: dict[str, Any]
    formats: tuple[str, ...]

    def files(self) -> dict[str, bytes]:
        """What `save` writes into a folder, by name."""
        pictures = {"preview.png": png_bytes(preview(self.asset))}
        return asset_files(self.asset, self.formats) | pictures | {REPORT: json_bytes(self.report)}

    def save(self, path: str | Path) -> Path:
        """Writes one file if `path` ends in .glb, and otherwise a folder like the command's."""
        path = Path(path)
        if path.suffix.lower() == ".glb":
            write_bytes(path, asset_files(self.asset, ["glb"])["head.glb"])
        elif path.suffix.lower() in (".obj", ".gltf", ".fbx", ".png"):
            raise AvatarTexError(
                f'Cannot save as {path.name}. Give a .glb, or a folder (formats="obj" for OBJ).'
            )
        else:
            with atomic_folder(path, last=REPORT) as folder:
                for name, data in self.files().items():
                    (folder / name).write_bytes(data)
        return path
