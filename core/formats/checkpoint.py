"""Our own model files: safetensors whose header says what they are."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from ..errors import AvatarTexError
from .files import atomic_file

VERSION = 1

Module = TypeVar("Module", bound=nn.Module)


def save_checkpoint(module: nn.Module, path: Path, kind: str, **facts: str) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in module.state_dict().items()}
    with atomic_file(path) as temporary:
        save_file(tensors, temporary, {"avatartex": kind, "version": str(VERSION), **facts})


def read_tensors(path: Path, prefix: str = "") -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors of any safetensors file whose names start with `prefix`, and its header."""
    try:
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except SafetensorError as error:
        raise AvatarTexError(f"{path.name} is not a whole safetensors file. Download it again.") from error


def read_checkpoint(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and facts of a file that `save_checkpoint` wrote as `kind`."""
    tensors, facts = read_tensors(path)
    if facts.get("avatartex") != kind:
        found = (
            f"an AvatarTex {facts['avatartex'][:40]}" if "avatartex" in facts else "another program's model"
        )
        raise AvatarTexError(f"{path.name} is {found}. Choose a file made by `avatartex train {kind}`.")
    if facts.get("version") != str(VERSION):
        raise AvatarTexError(f"{path.name} was written by a newer AvatarTex. Update the pack.")
    return tensors, facts


@contextmanager
def expecting(path: Path, what: str) -> Iterator[None]:
    """Turns a missing key or a wrong shape, met while building a model, into an error that names the file."""
    try:
        yield
    except AvatarTexError as error:
        raise AvatarTexError(f"{path.name} cannot be used as {what}: {error}") from None
    except (LookupError, RuntimeError, TypeError, ValueError, ArithmeticError) as error:
        detail = " ".join(str(error).split())[:160]
        raise AvatarTexError(f"{path.name} is not {what} ({detail}). Choose another file.") from error


def filled(build: Callable[[], Module], tensors: Mapping[str, Tensor]) -> Module:
    """The frozen float32 module that `build` makes, holding exactly `tensors`."""
    with torch.device("meta"):
        module = build()
    module.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    if not all(tensor.sum().isfinite() for tensor in module.state_dict().values()):
        raise AvatarTexError("some weights are not numbers, as after a failed training. Use an earlier file.")
    return module.eval().requires_grad_(False)


def numbered(tensors: Mapping[str, Tensor], pattern: str) -> list[Tensor]:
    """The tensors named `pattern` with 0, 1, 2... in its braces."""
    found: list[Tensor] = []
    while (name := pattern.format(len(found))) in tensors:
        found.append(tensors[name])
    return found
