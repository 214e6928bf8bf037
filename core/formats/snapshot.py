"""Reading NVlabs' `network-snapshot-*.pkl` files without running anything in them.

Such a file carries Python source, which NVlabs' own loader executes. Here it stays a string, and
every name that the pickle asks for is answered with a stand-in that can only make plain data.
"""

import io
import pickle
import re
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import AvatarTexError
from .files import read_bytes

_MAX_MODULES = 1000  # a real generator has about 70


@dataclass(frozen=True)
class Network:
    """Both are keyed by dotted paths, as in a state dict."""

    tensors: dict[str, Tensor]
    attributes: dict[str, Any]


def read_snapshot(path: Path, name: str = "G_ema") -> Network:
    """The network called `name` in a training snapshot."""
    data = read_bytes(path)
    try:
        return _flatten(_Unpickler(io.BytesIO(data)).load()[name])
    except AvatarTexError as error:
        raise AvatarTexError(f"{path.name} was refused: {error}") from None
    except Exception as error:  # a damaged pickle can raise anything
        raise AvatarTexError(
            f"{path.name} is not a whole StyleGAN snapshot with a {name} network. "
            "Download it again, and unpack it if it came as an archive."
        ) from error


class _Dtype:
    """Stands in for `numpy.dtype`, for numbers only: NumPy's object type holds raw pointers."""

    def __init__(self, code: str, *_: bool) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise AvatarTexError("it holds NumPy data that are not numbers. Use a file that you trust.")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """The byte order, which is little-endian wherever StyleGAN trains."""

    def read(self, data: bytes) -> list[Any]:
        return np.frombuffer(data, self.code).tolist()


class _Array(list[Any]):
    """Stands in for `numpy.ndarray`, as a flat list."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.extend(state[2].read(state[4]))


def _storage(data: bytes) -> Tensor:
    # torch's own function of this name unpickles without limits.
    storage = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    return torch.empty(0, dtype=storage.dtype).set_(storage._untyped_storage)


def _tensor(storage: Tensor, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> Tensor:
    tensor = storage.as_strided(size, stride, offset)
    if tensor.numel() > storage.numel():
        raise AvatarTexError("it claims more weights than it holds. Use a file that you trust.")
    return tensor


_STAND_INS: dict[str, Any] = {
    "torch_utils.persistence._reconstruct_persistent_obj": lambda record: record,
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "collections.OrderedDict": OrderedDict,
    "dnnlib.util.EasyDict": dict,
    "builtins.set": set,
    "__builtin__.set": set,
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: dtype.read(data)[0],
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
}


# Python's unpickler, not the C one, which reserves whatever memory a damaged index asks for.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if wanted == "dnnlib.tflib.network.Network":
            raise AvatarTexError("it is from the TensorFlow StyleGAN. Convert it with stylegan3's legacy.py.")
        if wanted not in _STAND_INS:
            raise AvatarTexError(
                f"it asks for {wanted[:80]!r}, which no StyleGAN snapshot needs. Use a file that you trust."
            )
        # A pickle can set attributes on what it is given, so it gets a new object each time.
        stand_in = _STAND_INS[wanted]
        return (
            type(name, (stand_in,), {}) if isinstance(stand_in, type) else lambda *values: stand_in(*values)
        )


def _flatten(root: dict[str, Any]) -> Network:
    network, waiting = Network({}, {}), [("", root)]
    for prefix, module in waiting:
        if len(waiting) > _MAX_MODULES:
            raise AvatarTexError("its layers go on without end. Use a file that you trust.")
        state = module["state"]
        for name, tensor in {**state["_parameters"], **state["_buffers"]}.items():
            if tensor is not None:
                network.tensors[prefix + name] = tensor.detach()
        network.attributes.update({prefix + name: state[name] for name in state if not name.startswith("_")})
        waiting.extend((f"{prefix}{name}.", child) for name, child in state["_modules"].items() if child)
    return network
