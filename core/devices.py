"""Moving records of tensors between devices."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

T = TypeVar("T")


def moved(value: T, device: torch.device | str) -> T:
    """`value` with every tensor in it on `device`; the same object if nothing had to move."""
    return cast(T, _moved(value, device))


def _moved(value: Any, device: torch.device | str) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, tuple):
        old = dict(enumerate(value))
        new = _moved(old, device)
        return value if new is old else tuple(new.values())
    if isinstance(value, dict):
        new = {key: _moved(item, device) for key, item in value.items()}
        return value if all(new[key] is value[key] for key in value) else new
    if is_dataclass(value) and not isinstance(value, type):
        named = {field.name: getattr(value, field.name) for field in fields(value)}
        new = _moved(named, device)
        return value if new is named else replace(value, **new)
    return value
