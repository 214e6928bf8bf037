"""What is known of a run before diffusers is imported: its settings and its folders."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import AvatarTexError


@dataclass(frozen=True)
class Settings:
    """The steps and guidance are upstream's."""

    seed: int = 0
    steps: int = 30
    guidance: float = 1.5
    edge_length: float = 0.012  # of the finest triangles, where the picture is 2 wide


def find_folders(folder: Path) -> list[Path]:
    """The multi-view model's folder, which was published under two names, and the normal model's."""
    found = []
    for names in (("image2mvimage", "img2mvimg"), ("image2normal",)):
        present = [folder / name for name in names if (folder / name).is_dir()]
        if not present:
            raise AvatarTexError(f"{folder} has no folder {' or '.join(names)}. See docs/meshes.md.")
        found.append(present[0])
    return found
