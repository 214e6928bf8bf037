"""A stand-in for a GPU: CPU tensors that say they are on `mps`, and are held to a GPU's rules.

It notes tensors of two devices in one operation, NumPy reading device memory, float64, and operators for
which this torch declares no MPS kernel. It says nothing of a real GPU's speed, memory or rounding.
"""

import traceback
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
import torchgen
import yaml
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from avatartex.core.models import PACK

DEVICE = torch.device("mps", 0)
# These take tensors of both devices, or only describe them.
_MIXING = {"copy_", "_has_compatible_shallow_copy_type", "_parse_to", "expand_as", "view_as", "__set__"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def _storage(tensor):
    return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _on_device(tensor):
    return hasattr(_storage(tensor), "on_device")


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


@cache
def _lacking_on_mps():
    """From torch's own table of kernels: operators that have one for the CPU, and none that serves MPS."""
    table = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native" / "native_functions.yaml"
    entries = {e["func"].partition("(")[0]: e for e in yaml.load(table.read_bytes(), yaml.CSafeLoader)}

    def kernels(entry):
        delegate = entries.get(entry.get("structured_delegate"), {})
        return {
            key
            for keys in entry.get("dispatch", {}) | delegate.get("dispatch", {})
            for key in keys.split(", ")
        }

    return {
        name
        for name, entry in entries.items()
        if "CPU" in (found := kernels(entry)) and not any(k == "MPS" or "Composite" in k for k in found)
    }


class _Rules(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.faults, self.operators, self.busy = set(), set(), False

    def note(self, fault):
        ours = [f for f in traceback.extract_stack() if f.filename.startswith(str(PACK / "core"))]
        where = [f"{Path(f.filename).relative_to(PACK)}:{f.lineno}" for f in ours[-2:]]
        self.faults.add(f"{' > '.join(where)}: {fault}")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        given = _tensors((args, kwargs))
        there = [tensor for tensor in given if _on_device(tensor)]
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu", "is_mps"):
            return {"device": DEVICE, "is_cpu": False, "is_mps": True}[function.__self__.__name__]
        if name in ("to", "cpu", "type_as"):
            return self.move(name, args, kwargs)
        if name in _MIXING or name == "device" or (name == "__setitem__" and not _tensors(args[1])):
            return function(*args, **kwargs)
        if there and name in ("numpy", "__array__"):
            self.note("NumPy reads device memory")
        if there and name in _INDEXING:  # indices may stay on the CPU
            if not all(_on_device(t) for t in (args[0], *_tensors(args[2:])) if t.ndim):
                self.note(f"{name} mixes devices")
        elif there and kwargs.get("device") is None and any(t.ndim and not _on_device(t) for t in given):
            self.note(f"{name} mixes devices")
        self.busy = bool(there)
        if kwargs.get("device") is not None and (asked := torch.device(kwargs["device"]).type) != "meta":
            self.busy, kwargs["device"] = asked == DEVICE.type, "cpu"
        if self.busy and kwargs.get("generator"):
            self.note(f"{name} has a CPU generator")
        busy, result = self.busy, function(*args, **kwargs)
        self.busy = False
        if busy and name not in ("__get__", "__setitem__"):
            shared = {id(_storage(t)) for t in given if not _on_device(t)}
            result = tree_map_only(
                torch.Tensor, lambda t: t.clone() if id(_storage(t)) in shared else t, result
            )
        elif not busy and there:  # a copy for the CPU
            result = result.clone()
        return self.place(result) if busy else result

    def move(self, name, args, kwargs):
        tensor, other = args[0], next(iter(_tensors(args[1:])), None)
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*(["cpu"] if name == "cpu" else args[1:]), **kwargs)
        there = _on_device(tensor) if device is None else device.type == DEVICE.type
        there = there if other is None else _on_device(other)
        layout = layout or torch.preserve_format
        result = tensor.to(
            dtype or tensor.dtype, copy=copy or there != _on_device(tensor), memory_format=layout
        )
        return self.place(result) if there else result

    def place(self, result):
        for tensor in _tensors(result):
            _storage(tensor).on_device = True
            if tensor.dtype in (torch.float64, torch.complex128):
                self.note("float64 on the device")
        return result


class _Kernels(TorchDispatchMode):
    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.name().removeprefix("aten::")
        # Torch picks the kernels with these names because the tensors really are on the CPU.
        if self.rules.busy and not name.endswith("_for_cpu") and "mkldnn" not in name:
            self.rules.operators.add(name)
            if name in _lacking_on_mps():
                self.rules.note(f"{name} has no MPS kernel")
        return operator(*args, **(kwargs or {}))


@contextmanager
def stand_in_device():
    """Gives an object with the `faults` found so far, and the `operators` that ran on `DEVICE`."""
    rules = _Rules()
    with _Kernels(rules), rules:
        yield rules
