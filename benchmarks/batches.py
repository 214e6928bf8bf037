"""Whether long runs stay flat in time and memory, and what `queue` adds.

python -m avatartex.benchmarks.batches [--only items overhead memory] [--jobs 200]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

from ..core.formats.files import write_json
from ..core.headless.workflow import Workflow
from ..tools.comfy import Server, prepare_base
from .pipeline import PORTRAIT

PARTS = ("items", "overhead", "memory")
# A quick stand-in for FLUX, so that our own cost is all that there is to see. Each texture differs
# from all others, and is kept and compared with them.
_PAINTER = """
import torch

class Painter:
    RETURN_TYPES, FUNCTION = ("IMAGE",), "paint"
    INPUT_TYPES = classmethod(lambda cls: {"required": {"seed": ("INT", {})}})

    def paint(self, seed):
        coarse = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
        return (torch.nn.functional.interpolate(coarse, 256, mode="bilinear").movedim(1, -1),)

NODE_CLASS_MAPPINGS = {"Painter": Painter}
"""
_GENERATE: Workflow = {
    "1": {"class_type": "AvatarTexTexHubPrompt", "inputs": {"seed": 0, "item": 0, "words": ""}},
    "2": {"class_type": "Painter", "inputs": {"seed": ["1", 1]}},
    "3": {
        "class_type": "AvatarTexTexHubSave",
        "inputs": {"texture": ["2", 0], "item": ["1", 2], "folder": "texhub", "min_score": 0},
    },
}


def watch(server: Server, *arguments: object) -> list[tuple[float, float, float]]:
    """Runs a command. At each finished item: the time, and the command's and the server's megabytes."""
    command = [sys.executable, "-m", "avatartex", *map(str, arguments), "--server", server.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        both = [psutil.Process(process.pid), psutil.Process(server.process.pid)]
        marks = []
        for line in process.stdout:
            if " -> " in line:
                ours, theirs = (each.memory_info().rss / 2**20 for each in both)
                marks.append((time.perf_counter(), ours, theirs))
    if process.returncode:
        sys.exit("The command failed.")
    return marks


def show_trend(label: str, marks: list[tuple[float, float, float]]) -> None:
    """The second and the last tenth of the run. The first holds the loading of models."""
    tenth = len(marks) // 10
    for start in (tenth, len(marks) - tenth - 1):
        times, ours, theirs = zip(*marks[start : start + tenth + 1], strict=True)
        print(
            f"{label} {start + 1} to {start + tenth + 1}: "
            f"{(times[-1] - times[0]) / tenth * 1000:.0f} ms each, "
            f"command {statistics.median(ours):.0f} MB, server {statistics.median(theirs):.0f} MB"
        )


def portraits(folder: Path, count: int, first_turn: float) -> Path:
    """All different, so that ComfyUI's cache saves nothing."""
    folder.mkdir()
    for number in range(count):
        turned = Image.open(PORTRAIT).resize((1024, 1024)).rotate(first_turn + 5 * number / count)
        turned.save(folder / f"{number:04d}.jpg", quality=95)
    return folder


def overhead(server: Server, count: int) -> None:
    """From one finished head to the next, against the time that the server itself spent on each."""
    pictures = portraits(server.base / "few", count + 1, 0)
    marks = watch(server, "queue", "quick", pictures, "-o", server.base / "heads")
    events = [dict(job["status"]["messages"]) for job in list(server.get("/history").values())[-count:]]
    inside = (
        sum(e["execution_success"]["timestamp"] - e["execution_start"]["timestamp"] for e in events) / 1000
    )
    outside = marks[-1][0] - marks[0][0]
    print(
        f"queue on quick: {outside / count:.2f} s a head, {outside / inside - 1:.1%} over the server's own "
        "time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--items", type=int, default=1000, help="TexHub items")
    parser.add_argument("--jobs", type=int, default=200, help="runs of quick, for the server's memory")
    arguments = parser.parse_args()
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")})
    with tempfile.TemporaryDirectory() as name:
        prepare_base(base := Path(name))
        (base / "custom_nodes" / "painter.py").write_text(_PAINTER)
        write_json(base / "generate.json", _GENERATE)
        with Server(base, "--cache-classic") as server:
            if "items" in arguments.only:
                options = [
                    "--count",
                    arguments.items,
                    "--workflow",
                    base / "generate.json",
                    "-o",
                    base / "set",
                ]
                show_trend("TexHub items", watch(server, "texhub", "generate", *options))
            if "overhead" in arguments.only:
                overhead(server, 8)
            if "memory" in arguments.only:
                pictures = portraits(base / "many", arguments.jobs, -6)
                show_trend("Heads", watch(server, "queue", "quick", pictures, "-o", base / "more heads"))


if __name__ == "__main__":
    main()
