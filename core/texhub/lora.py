"""LoRA training in chunks: the checkpoints between runs of ComfyUI's Train LoRA node.

That node takes up an earlier LoRA's matrices, but starts its bias and norm offsets from zero again, and
looks for its scales under another name than it saves. So the offsets go into the model before each chunk
and are added to the result after it, and a checkpoint holds the scales under both names.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor

from ..errors import AvatarTexError
from ..formats.files import atomic_file

TOTAL_STEPS = 5280  # the paper's
CHUNK_STEPS = 440

_CHECKPOINT = re.compile(r"after_([0-9]+)_steps_\.safetensors")  # the host reads the count from the name


@dataclass(frozen=True)
class LoraRun:
    folder: Path  # one of ComfyUI's `loras` folders
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,100}", self.name) or "_steps_" in self.name:
            raise AvatarTexError("A LoRA's name may hold only letters, digits, - and _, and not `_steps_`.")

    def steps_done(self) -> int:
        found = (_CHECKPOINT.fullmatch(path.name) for path in (self.folder / self.name).glob("*"))
        return max((int(match[1]) for match in found if match), default=0)

    def checkpoint(self, steps: int) -> str:
        """Its name inside `folder`."""
        return f"{self.name}/after_{steps}_steps_.safetensors"

    def offsets(self, steps: int) -> dict[str, Tensor]:
        """What the host would forget of the checkpoint at `steps`."""
        weights = load_file(self.folder / self.checkpoint(steps)) if steps else {}
        return {key: value for key, value in weights.items() if key.endswith((".diff", ".diff_b"))}

    def save(self, trained: dict[str, Tensor], start: int, steps: int, final: bool) -> Path:
        """Saves the chunk from `start` to `steps`; if it is `final`, also as NAME.safetensors."""
        weights = {key: value.detach().cpu().contiguous() for key, value in trained.items()}
        if not all(value.isfinite().all() for value in weights.values()):
            raise AvatarTexError("Training gave NaN weights, which were not saved. Lower the learning rate.")
        for key, offset in self.offsets(start).items():
            weights[key] = weights[key] + offset
        result = self.folder / (f"{self.name}.safetensors" if final else self.checkpoint(steps))
        if final:  # first, since the checkpoint marks the run as done
            _write(weights, result)
        scales = {
            k.removesuffix("alpha") + "weight.alpha": v.clone()
            for k, v in weights.items()
            if k.endswith(".alpha")
        }
        _write(weights | scales, self.folder / self.checkpoint(steps))
        return result


def _write(weights: dict[str, Tensor], path: Path) -> None:
    with atomic_file(path) as partial:
        save_file(weights, partial)
