"""What to tell a user who lacks an optional package."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import AvatarTexError
from .models import PACK, python_line

# What to install, by the name that is imported. Any other package is in requirements.txt.
_OPTIONAL = {
    "accelerate": ["accelerate", "tensorboard"],
    "diffusers": ["diffusers", "transformers"],
    "dlib": ["dlib-bin", "face_recognition_models"],
    "ray": ["ray"],
    "torchmetrics": ["torchmetrics", "torchvision"],
}


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    """Turns a failed import into the line that installs the package, for this very Python."""
    try:
        yield
    except ModuleNotFoundError as error:
        name = str(error.name).partition(".")[0]
        groups = (group for module, group in _OPTIONAL.items() if name in (module, *group))
        wanted = next(groups, ["-r", str(PACK / "requirements.txt")])
        raise AvatarTexError(
            f"This needs the Python package {name}. Run: {python_line('-m', 'pip', 'install', *wanted)}"
        ) from error
