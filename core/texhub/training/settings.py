"""Training settings. Their values are in `models_config/training.json`."""

import json
import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar

import torch

from ...errors import AvatarTexError
from ...formats.files import read_json
from ...limits import MAX_TEXTURE_SIZE, MIN_TEXTURE_SIZE
from ...models import CONFIG

_PRECISIONS = {"bf16": torch.bfloat16, "fp32": torch.float32}
_MAY_BE_ZERO = {"seed", "style_mixing", "r1_weight", "path_weight", "ema", "augment_target"}

S = TypeVar("S", bound="Settings")


@dataclass(frozen=True)
class Settings:
    kind: ClassVar[str]

    size: int
    batch: int  # images a step, over all processes
    micro_batch: int  # images that one process holds at once
    rate: float
    precision: str
    seed: int
    save_every: int  # steps

    @classmethod
    def preset(cls: type[S], name: str = "paper", **changes: Any) -> S:
        """The paper's settings, overlaid with preset `name` and then with `changes`."""
        presets = read_json(CONFIG / "training.json")[cls.kind]
        if name not in presets:
            raise AvatarTexError(f"There is no preset {name!r}. Choose from: {', '.join(presets)}.")
        values = presets["paper"] | presets[name]
        for key, value in changes.items():
            if key not in values:
                raise AvatarTexError(f"There is no setting {key!r}. Choose from: {', '.join(values)}.")
            if type(value) is not type(values[key]) and (type(value), type(values[key])) != (int, float):
                raise AvatarTexError(
                    f"{key} cannot be {value!r}. Give a value like {json.dumps(values[key])}."
                )
        return cls(**values | changes)

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.type in (int, float)):
            value = getattr(self, name)
            if not 0 <= value < math.inf or (value == 0 and name not in _MAY_BE_ZERO):
                raise AvatarTexError(f"{name} cannot be {value}. Give a positive number.")
        if self.size.bit_count() != 1 or not MIN_TEXTURE_SIZE <= self.size <= MAX_TEXTURE_SIZE:
            raise AvatarTexError(
                f"size cannot be {self.size}. Give a power of two, {MIN_TEXTURE_SIZE} to {MAX_TEXTURE_SIZE}."
            )
        if self.batch % self.micro_batch:
            raise AvatarTexError(
                f"batch ({self.batch}) must be a multiple of micro_batch ({self.micro_batch})."
            )
        if self.precision not in _PRECISIONS:
            raise AvatarTexError(f"precision cannot be {self.precision!r}. Choose bf16 or fp32.")

    @property
    def dtype(self) -> torch.dtype:
        return _PRECISIONS[self.precision]

    @property
    def parts(self) -> int:
        """Micro-batches a step."""
        return self.batch // self.micro_batch


@dataclass(frozen=True)
class StyleGanSettings(Settings):
    kind: ClassVar[str] = "stylegan"

    thousand_images: float  # the length of the run
    code_width: int
    mapping_layers: int
    channel_base: int  # a layer of r pixels has channel_base / r channels...
    channel_max: int  # ...or this many, if that is fewer
    style_mixing: float
    r1_weight: float
    r1_every: int
    path_weight: float
    path_every: int
    ema_thousand_images: float  # the half-life of the averaged generator
    augment_target: float  # the discriminator's mean sign on real images; 0 turns augmentation off
    augment_thousand_images: float  # how long augmentation takes to go from never to always

    @property
    def widths(self) -> list[int]:
        sizes = [4 << level for level in range(self.size.bit_length() - 2)]
        return [max(1, min(self.channel_base // size, self.channel_max)) for size in sizes]


@dataclass(frozen=True)
class InpainterSettings(Settings):
    kind: ClassVar[str] = "inpainter"

    epochs: int
    widths: list[int]
    attention: list[bool]
    layers: int
    context: int
    masks_per_texture: int
    noise_shift: float  # above 1, more of the training is at high noise, where colour is decided
    ema: float  # the share of the averaged weights that a step keeps; 0 keeps no average

    def __post_init__(self) -> None:
        super().__post_init__()
        grouped = all(isinstance(width, int) and width > 0 and width % 32 == 0 for width in self.widths)
        if not (self.widths and grouped and len(self.widths) == len(self.attention)):
            raise AvatarTexError("widths must be multiples of 32, with one value of attention for each.")
        if self.ema >= 1:
            raise AvatarTexError(f"ema cannot be {self.ema}. Give a number below 1.")
