"""What the parts of the benchmark share: the inputs, fresh processes and tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL import Image

from ..core.models import PACK

T = TypeVar("T")
Figures = dict[str, float]

PORTRAIT = PACK / "samples" / "avatartex_turned.jpg"
USUAL, LARGE, FINE = "usual", "ten times", "4096 px"
# The picture's and the texture's side. The second case has ten times the pixels of each.
CASES = {USUAL: (1024, 1024), LARGE: (3238, 3264), FINE: (1024, 4096)}


@dataclass(frozen=True)
class Setting:
    folder: Path  # empty, for this part alone
    device: str
    runs: int

    def runs_of(self, case: str) -> int:
        return self.runs if case == USUAL else 1

    def portraits(self, side: int, count: int = 1) -> list[Path]:
        """In a folder of their own. Each is turned a little more, so that no cache serves it."""
        folder = self.folder / f"{count} of {side}"
        folder.mkdir(exist_ok=True)
        picture = Image.open(PORTRAIT).resize((side, side))
        paths = [folder / f"{number:04d}.jpg" for number in range(count)]
        for number, path in enumerate(paths):
            picture.rotate(3 * number / count, Image.Resampling.BICUBIC).save(path, quality=95)
        return paths


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    gigabytes: float  # the peak resident size


def python(*arguments: object) -> Finished:
    """Runs a fresh Python."""
    command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Finished(output, time.perf_counter() - started, peak / 1e9)


def timed(function: Callable[[], T], runs: int = 1) -> tuple[T, float]:
    """The result, and the median CPU seconds."""
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        result = function()
        seconds.append(time.process_time() - started)
    return result, statistics.median(seconds)


def medians(runs: list[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def show(title: str, columns: Mapping[str, Figures]) -> None:
    """Prints a Markdown table."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in dict.fromkeys(name for column in columns.values() for name in column):
        cells = (f"{column[row]:.2f}" if row in column else "" for column in columns.values())
        print(f"| {row} | {' | '.join(cells)} |", flush=True)
