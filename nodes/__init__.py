"""Thin ComfyUI nodes over `core`. Each module here lists its nodes in `NODES`."""

import pkgutil
from importlib import import_module

from comfy_api.latest import ComfyExtension, io

from .sockets import register_models_folder


class AvatarTexExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_models_folder()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        modules = [import_module(f".{found.name}", __name__) for found in pkgutil.iter_modules(__path__)]
        return [node for module in modules for node in getattr(module, "NODES", [])]
