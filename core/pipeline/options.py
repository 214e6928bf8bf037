"""The settings of a reconstruction, with their defaults. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    size: int = 1024
    delight: float = 1.0
    seed: int = 0
    models: Path | None = None
