"""The settings of a reconstruction, with their defaults. Needs no torch."""

import difflib
import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from ..asset.finish import FORMATS, Finish
from ..errors import AvatarTexError
from ..formats.files import file_digest, read_json
from ..limits import MAX_TEXTURE_SIZE, MAX_VIEWS, MIN_TEXTURE_SIZE
from ..models import CONFIG, default_folder
from ..texture.schedules import SCHEDULES

PRESETS = CONFIG / "presets"
DEFAULT_PRESET = "quick"
MAX_FACE = 99
MAX_SEED = 2**63 - 1

_PATHS = ("pins", "exclude", "mesh", "models")
_NAMES_OR_PATHS = ("template", "inpainter", "stylegan", "vgg", "refine_workflow")
# The surrogates between these two ranges stand for bytes in a name that is not UTF-8.
_IN_NO_PATH = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_WHERE_IT_RUNS = ("server", "device", "models")


@dataclass(frozen=True)
class Options:
    """The defaults are the `quick` preset."""

    face: int = 0  # which face, from the largest
    pins: Path | None = None
    exclude: Path | None = None  # a mask over the portrait

    template: str | None = None  # a name or a file; None is the built-in one
    mesh: Path | None = None  # wrap this, and do not fit the portrait alone
    unique3d: bool = False
    mesh_colours: bool = True  # with a mesh, its own colours are extra views

    size: int = 1024
    delight: float = 1.0
    inpainter: str | None = None  # a file, or a name in the manifest
    stylegan: str | None = None  # likewise
    vgg: str = "vgg19"  # likewise, for the StyleGAN's loss
    schedule: str = "fast"
    refine: bool = False  # with FLUX, on `server`
    refine_workflow: str = "best"  # a name or an API file: FLUX's models, prompt and settings
    fuse_back: bool = True  # after the StyleGAN and FLUX, restore what the portrait showed well
    seed: int = 0

    expression: str = Finish.expression
    material: str = Finish.material
    mesh_detail: str = Finish.mesh
    formats: tuple[str, ...] = FORMATS[:1]

    server: str | None = None
    device: str | None = None  # None is the accelerator, if there is one
    models: Path = field(default_factory=default_folder)

    @classmethod
    def of(cls, preset: str | Path = DEFAULT_PRESET, **settings: Any) -> "Options":
        """A preset, by name or file, with `settings` changed."""
        chosen = _read_preset(preset)
        if settings.get("mesh"):
            chosen["unique3d"] = False
        chosen |= settings
        known = [entry.name for entry in fields(cls)]
        for name in chosen.keys() - known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise AvatarTexError(f"There is no option {name!r}. Did you mean {nearest!r}?")
        return cls(**{name: _converted(name, value) for name, value in chosen.items()})

    def __post_init__(self) -> None:
        _check_number("size", self.size, int, MIN_TEXTURE_SIZE, MAX_TEXTURE_SIZE)
        _check_number("delight", self.delight, int | float, 0, 1)
        _check_number("seed", self.seed, int, 0, MAX_SEED)
        _check_number("face", self.face, int, 0, MAX_FACE)
        for name in ("unique3d", "mesh_colours", "refine", "fuse_back"):
            if not isinstance(getattr(self, name), bool):
                raise AvatarTexError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        if self.schedule not in list(SCHEDULES):
            raise AvatarTexError(f"The schedule must be {' or '.join(SCHEDULES)}, not {self.schedule!r}.")
        if not self.formats or not set(self.formats) <= set(FORMATS):
            raise AvatarTexError(f"The format must be one or more of {', '.join(FORMATS)}.")
        if self.mesh and self.unique3d:
            raise AvatarTexError("Give a mesh or use Unique3D, not both.")
        _ = self.finish  # checks its own fields

    @property
    def finish(self) -> Finish:
        return Finish(expression=self.expression, material=self.material, mesh=self.mesh_detail)

    def essence(self) -> dict[str, Any]:
        """What decides the result, with files by their content."""
        settings = {name: value for name, value in asdict(self).items() if name not in _WHERE_IT_RUNS}
        for name, value in settings.items():
            if value and (name in _PATHS or (name in _NAMES_OR_PATHS and Path(value).is_file())):
                settings[name] = file_digest(Path(value))
        return settings | {"delight": float(self.delight)}


def check_views(count: int) -> None:
    if count > MAX_VIEWS:
        raise AvatarTexError(f"A head takes at most {MAX_VIEWS} pictures, not {count}. Keep the best.")


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.json"))


def _read_preset(preset: str | Path) -> dict[str, Any]:
    path = PRESETS / f"{preset}.json" if preset in preset_names() else Path(preset)
    if not path.is_file():
        raise AvatarTexError(
            f"There is no preset {preset}. Give a file, or one of: {', '.join(preset_names())}."
        )
    document = read_json(path)
    if not (
        isinstance(document, dict)
        and document.get("version") == 1
        and isinstance(document.get("options"), dict)
    ):
        raise AvatarTexError(f'{path} is not a preset. It must read {{"version": 1, "options": {{...}}}}.')
    return document["options"]


def _converted(name: str, value: Any) -> Any:
    """Takes paths as text and text as paths, since both come from users."""
    if name == "formats":
        names = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(dict.fromkeys(str(item).strip().lower() for item in names))
    if name == "device" and value is not None:
        return str(value)
    if name not in (*_PATHS, *_NAMES_OR_PATHS) or (value is None and getattr(Options, name, "") is None):
        return value
    if not isinstance(value, str | Path) or _IN_NO_PATH.search(str(value)):
        raise AvatarTexError(f"{name} must be a path, not {value!r:.60}.")
    return Path(value) if name in _PATHS else str(value)


def _check_number(name: str, value: Any, kind: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not low <= value <= high:
        what = "a whole number" if kind is int else "a number"
        raise AvatarTexError(f"{name} must be {what} from {low} to {high}, not {value!r}.")
