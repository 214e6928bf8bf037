"""A training run: its processes, its random numbers and its folder.

Every random number is a function of the seed, the step and the micro-batch, and gradients are
summed over micro-batches. So neither the number of processes nor a restart changes the result.
"""

import hashlib
import math
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from ...errors import AvatarTexError
from ...formats.files import atomic_file, discard_partials, read_json, write_json
from ...formats.images import save_image
from ...progress import Progress
from .settings import Settings

_VERSION = 1
_FREE_TO_CHANGE = ("save_every", "thousand_images", "epochs")


class Trainer(Protocol):
    parts: dict[str, Any]  # all that has a state_dict to keep

    def step(self, step: int) -> dict[str, float]:
        """Learns from one batch, and gives the figures to log."""

    def sheet(self) -> Tensor:
        """Samples [rows,columns,S,S,3]."""

    def export(self, path: Path) -> None: ...


class Run:
    """`inputs` identifies whatever else the run learns from, so that it resumes only on the same."""

    def __init__(self, folder: Path, settings: Settings, inputs: dict[str, str], cpu: bool = False) -> None:
        self.folder, self.settings, self.processes = folder, settings, PartialState(cpu=cpu)
        self.device: torch.device = self.processes.device
        if settings.parts % self.processes.num_processes:
            raise AvatarTexError(
                f"{settings.parts} micro-batches cannot be shared by {self.processes.num_processes} "
                "processes. Change batch, micro_batch or the number of processes."
            )
        with self.processes.main_process_first():
            self._claim({"version": _VERSION, "kind": settings.kind, **inputs, **asdict(settings)})

    def mine(self, count: int) -> range:
        """This process's share of `count` pieces of work."""
        return range(self.processes.process_index, count, self.processes.num_processes)

    def random(self, *key: object, device: torch.device | str | None = None) -> torch.Generator:
        return torch.Generator(device or self.device).manual_seed(_seed(self.settings.seed, *key))

    @contextmanager
    def initialising(self) -> Iterator[None]:
        """Modules made in here get the same weights in every process."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            yield

    def indices(self, step: int, part: int, count: int) -> list[int]:
        """Which of `count` items a micro-batch holds. Each comes once an epoch."""
        first = step * self.settings.batch + part * self.settings.micro_batch
        places = range(first, first + self.settings.micro_batch)
        return [_order(_seed(self.settings.seed, place // count), count)[place % count] for place in places]

    def mean(self, values: list[Tensor]) -> Tensor:
        """The mean over all processes' micro-batches, given this one's."""
        return reduce(torch.stack(values).detach().sum(0), "sum") / self.settings.parts

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """Turns the gradients that each process has summed into their mean over all micro-batches."""
        for parameter in parameters:
            if parameter.grad is not None:
                parameter.grad.copy_(reduce(parameter.grad.contiguous(), "sum")).div_(self.settings.parts)

    def train(self, trainer: Trainer, steps: int, progress: Progress) -> Path:
        """Goes on from the last checkpoint to `steps`, and gives the model's file."""
        first, model = self._restore(trainer), self.folder / f"{self.settings.kind}.safetensors"
        # Events that a killed run logged after its last checkpoint are dropped.
        log = SummaryWriter(self.folder / "logs", purge_step=first + 1) if self._is_main else None
        try:
            for done in range(first + 1, steps + 1):
                figures = trainer.step(done - 1)
                if not all(map(math.isfinite, figures.values())):
                    raise AvatarTexError(
                        f"Training diverged at step {done}; the last checkpoint is kept. "
                        "Start again with a lower rate, or with precision fp32."
                    )
                if log is not None:
                    for name, value in figures.items():
                        log.add_scalar(name, value, done)
                    if done % self.settings.save_every == 0 or done == steps:
                        self._save(trainer, done, model, log)
                progress(done / steps)
            if self._is_main and not model.exists():
                trainer.export(model)
        finally:
            if log is not None:
                log.close()
        self.processes.wait_for_everyone()
        return model

    @property
    def _is_main(self) -> bool:
        return self.processes.is_main_process

    def _claim(self, description: dict[str, Any]) -> None:
        path = self.folder / "run.json"
        if path.exists():
            earlier = read_json(path)
            changed = [key for key in description if earlier.get(key) != description[key]]
            if changed := [key for key in changed if key not in _FREE_TO_CHANGE]:
                raise AvatarTexError(
                    f"{self.folder} holds a run that differs in {', '.join(changed)}. "
                    "Resume it as it was started, or choose another folder."
                )
        elif (model := self.folder / f"{self.settings.kind}.safetensors").exists():
            raise AvatarTexError(f"{model} is there already and would be replaced. Choose another folder.")
        if self._is_main:
            write_json(path, description)
            discard_partials(self.folder, ["checkpoint.pt", f"{self.settings.kind}.safetensors"])

    def _restore(self, trainer: Trainer) -> int:
        path = self.folder / "checkpoint.pt"
        if not path.exists():
            return 0
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            for name, part in trainer.parts.items():
                part.load_state_dict(state[name])
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, LookupError, ValueError) as error:
            raise AvatarTexError(f"{path} is not a whole checkpoint. Restore it, or delete it.") from error
        return state["step"]

    def _save(self, trainer: Trainer, done: int, model: Path, log: SummaryWriter) -> None:
        sheet = trainer.sheet().transpose(1, 2).flatten(2, 3).flatten(0, 1).clamp(0, 1).cpu()
        save_image(sheet, self.folder / "samples" / f"{done:07}.png")
        log.add_image("samples", sheet, done, dataformats="HWC")
        log.flush()
        trainer.export(model)
        # The checkpoint goes last: a run that is killed before it does these steps again.
        with atomic_file(self.folder / "checkpoint.pt") as temporary:
            state = {name: part.state_dict() for name, part in trainer.parts.items()}
            torch.save({"step": done, **state}, temporary)


def follow(average: nn.Module, module: nn.Module, keep: float) -> None:
    """Moves the weights of `average` towards those of `module`."""
    for averaged, current in zip(average.parameters(), module.parameters(), strict=True):
        averaged.lerp_(current.detach(), 1 - keep)


def _seed(*key: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "little")


@lru_cache(maxsize=2)
def _order(seed: int, count: int) -> list[int]:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).tolist()
