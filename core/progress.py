"""How long work reports to its caller."""

from typing import Protocol

from torch import Tensor


class Progress(Protocol):
    """Takes the share done, 0..1, and maybe a picture [H,W,3]. It cancels the work by raising."""

    def __call__(self, done: float, preview: Tensor | None = None) -> None: ...


def silent(done: float, preview: Tensor | None = None) -> None:
    """Reports to nobody."""


def share(progress: Progress, start: float, end: float) -> Progress:
    """The callback for a step that takes up `start`..`end` of the whole."""

    def report(done: float, preview: Tensor | None = None) -> None:
        progress(start + done * (end - start), preview)

    return report
