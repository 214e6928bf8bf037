"""Moving records of tensors between devices."""

from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .geometry.template import Template

T = TypeVar("T")

_originals: WeakKeyDictionary[Template, Template] = WeakKeyDictionary()  # by their copies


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
    if isinstance(value, Template):
        return _moved_template(_originals.get(value, value), torch.device(device))
    return _moved_record(value, device) if is_dataclass(value) and not isinstance(value, type) else value


def _moved_record(record: Any, device: torch.device | str) -> Any:
    named = {field.name: getattr(record, field.name) for field in fields(record)}
    new = _moved(named, device)
    return record if new is named else replace(record, **new)


@lru_cache(maxsize=4)
@torch.inference_mode(False)  # the kept copy also serves optimisers
def _moved_template(original: Template, device: torch.device) -> Template:
    """The same copy each time, because what is worked out from a template is cached by its identity."""
    copy = _moved_record(original, device)
    if copy is not original:
        _originals[copy] = original
    return copy
