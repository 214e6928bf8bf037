"""Reading NVlabs' `network-snapshot-*.pkl` files without running anything in them.

Such a file carries Python source, which NVlabs' own loader executes. Here it stays a string, and
every name that the pickle asks for is answered with a stand-in that can only make plain data.
"""

import io
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..errors import AvatarTexError
from .files import read_bytes

_MAX_MODULES = 1000  # a real generator has about 70
_TUPLES = pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3

_Opcode = Callable[[Any], None]


@dataclass(frozen=True)
class Network:
    """Both are keyed by dotted paths, as in a state dict."""

    tensors: dict[str, Tensor]
    attributes: dict[str, Any]


def read_snapshot(path: Path, name: str = "G_ema") -> Network:
    """The network called `name` in a training snapshot."""
    data = read_bytes(path)
    try:
        network = _flatten(_Unpickler(io.BytesIO(data)).load()[name])
        if sum(tensor.numel() for tensor in network.tensors.values()) > len(data):
            raise AvatarTexError("it claims more weights than it holds. Use a file that you trust.")
        return network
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
    """One storage as `torch.save` wrote it before 1.6: five pickles, a count and the numbers.

    `torch.load` is no safe reader for it: before torch 2.6, `weights_only` could be got round.
    """
    file = io.BytesIO(data)
    _magic, _protocol, _system, record, _keys = (_Unpickler(file).load() for _ in range(5))
    dtype, count = record[1](), int.from_bytes(file.read(8), "little")
    numbers = bytearray(file.read())
    if len(numbers) != count * dtype.itemsize:
        raise ValueError("a storage is cut short")
    return torch.frombuffer(numbers, dtype=dtype) if count else torch.empty(0, dtype=dtype)


def _tensor(storage: Tensor, offset: int, size: tuple[int, ...], stride: tuple[int, ...], *_: Any) -> Tensor:
    return storage.as_strided(size, stride, offset)


_STAND_INS: dict[str, Any] = {
    "torch_utils.persistence._reconstruct_persistent_obj": lambda record: record,
    "torch.storage._load_from_bytes": _storage,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.FloatStorage": lambda: torch.float32,
    "torch.HalfStorage": lambda: torch.float16,
    "torch.DoubleStorage": lambda: torch.float64,
    "torch.LongStorage": lambda: torch.int64,
    "collections.OrderedDict": OrderedDict,
    "dnnlib.util.EasyDict": dict,
    "builtins.set": set,
    "__builtin__.set": set,
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: dtype.read(data)[0],
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
}


def _as_list(load: _Opcode) -> _Opcode:
    """Turns an opcode's tuple into a list. A deeply nested tuple crashes or hangs Python when hashed."""

    def load_list(unpickler: Any) -> None:
        load(unpickler)
        unpickler.stack[-1] = list(unpickler.stack[-1])

    return load_list


# Python's unpickler, not the C one, which reserves whatever memory a damaged index asks for.
class _Unpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, _Opcode]] = {  # type: ignore[misc]
        code: _as_list(load) if code in _TUPLES else load
        for code, load in pickle._Unpickler.dispatch.items()
        if code != pickle.BYTEARRAY8[0]  # it fills as much memory as it claims to need
    }

    def persistent_load(self, record: Any) -> Any:
        return record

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
        for name, value in state.items():
            if _is_plain(value):
                network.attributes[prefix + name] = list(value) if isinstance(value, list) else value
        waiting.extend((f"{prefix}{name}.", child) for name, child in state["_modules"].items() if child)
    return network


def _is_plain(value: Any) -> bool:
    """A number, text or flat list. A few bytes of nested lists can spell out to gigabytes."""
    return all(
        isinstance(item, int | float | str | None) for item in (value if isinstance(value, list) else [value])
    )
