"""AvatarTex: one portrait becomes a textured head.

This is both ComfyUI's entry to the pack and the Python API. Each loads only when it is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.errors import AvatarTexError
    from .core.pipeline.options import Options
    from .core.pipeline.result import Reconstruction
    from .core.pipeline.run import reconstruct

__all__ = ["AvatarTexError", "Options", "Reconstruction", "reconstruct"]
__version__ = "0.1.0"

WEB_DIRECTORY = "web"

_HOMES = {
    "AvatarTexError": ".core.errors",
    "Options": ".core.pipeline.options",
    "Reconstruction": ".core.pipeline.result",
    "reconstruct": ".core.pipeline.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def comfy_entrypoint() -> Any:
    from .nodes import AvatarTexExtension

    return AvatarTexExtension()
