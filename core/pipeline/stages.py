"""Runs stages under one progress bar, and keeps their times."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from ..errors import AvatarTexError
from ..progress import Progress, share, silent

T = TypeVar("T")


class Stages:
    def __init__(self, plan: dict[str, float], device: torch.device, progress: Progress = silent) -> None:
        """`plan` holds the rough cost of each stage that will run, in any one unit."""
        self.device = device
        self.seconds: dict[str, float] = {}
        self._plan, self._progress = plan, progress

    def run(self, name: str, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Calls `function`, which must take `progress`, as the stage `name`."""
        total, done = sum(self._plan.values()), sum(self._plan[stage] for stage in self.seconds)
        progress = share(self._progress, done / total, (done + self._plan[name]) / total)
        started = time.perf_counter()
        result = function(*arguments, **keywords, progress=progress)
        torch.zeros(1, device=self.device).item()  # waits for the device's queue
        self.seconds[name] = time.perf_counter() - started
        progress(1.0)
        return result


def choose_device(name: str | None) -> torch.device:
    """The device of that name; for None, the accelerator if there is one."""
    if name is None:
        # Not `torch.accelerator`: ComfyUI also runs on versions of torch that lack it.
        kinds = {"cuda": torch.cuda, "mps": torch.backends.mps, "xpu": torch.xpu}
        name = next((kind for kind, module in kinds.items() if module.is_available()), "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each, by back end
        raise AvatarTexError(
            f"The device {name!r} cannot be used here. Leave it out, or choose cpu."
        ) from error
