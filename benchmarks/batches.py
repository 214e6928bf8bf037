"""Whether long runs stay flat in time and memory, and what `queue` adds."""

import statistics
import subprocess
import sys
import time

import psutil

from ..core.formats.files import write_json
from ..core.formats.pictures import encode_png, open_picture
from ..core.headless.workflow import Workflow, find_input, load_workflow, with_input
from ..tools.comfy import Server, prepare_base
from .measure import CASES, USUAL, Figures, Setting, show

_ITEMS, _JOBS, _QUEUED = 1000, 200, 10
# A quick stand-in for FLUX, so that our own cost is all that there is to see. Each texture differs
# from all others, and is kept and compared with them.
_PAINTER = """
import torch

class BlobPainter:
    RETURN_TYPES, FUNCTION = ("IMAGE",), "paint"
    INPUT_TYPES = classmethod(lambda cls: {"required": {"seed": ("INT", {})}})

    def paint(self, seed):
        coarse = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
        return (torch.nn.functional.interpolate(coarse, 256, mode="bilinear").movedim(1, -1),)

NODE_CLASS_MAPPINGS = {"BlobPainter": BlobPainter}
"""
_GENERATE: Workflow = {
    "1": {"class_type": "AvatarTexTexHubPrompt", "inputs": {"seed": 0, "item": 0, "words": ""}},
    "2": {"class_type": "BlobPainter", "inputs": {"seed": ["1", 1]}},
    "3": {
        "class_type": "AvatarTexTexHubSave",
        "inputs": {"texture": ["2", 0], "item": ["1", 2], "folder": "texhub", "min_score": 0},
    },
}


def time_items(setting: Setting) -> Figures:
    server = _server(setting)
    (setting.folder / "custom_nodes" / "painter.py").write_text(_PAINTER)
    write_json(workflow := setting.folder / "generate.json", _GENERATE)
    with server:
        marks = _watch(server, "texhub", "generate", "--count", _ITEMS, "--workflow", workflow)
    early, late = _trend("TexHub items", marks)
    memory = max(late[name] / early[name] for name in ("command, MB", "server, MB"))
    return {"item time": late["each, ms"] / early["each, ms"], "item memory": memory}


def time_queue(setting: Setting) -> Figures:
    """From one finished head to the next, against the same jobs uploaded and queued all at once."""
    pictures, quick = setting.portraits(CASES[USUAL][0], _QUEUED + 1), load_workflow("quick")
    with _server(setting) as server:
        marks = _watch(server, "queue", "quick", *pictures)
        names = [server.upload(encode_png(open_picture(picture))) for picture in pictures]
        jobs = [
            server.submit(with_input(quick, find_input(quick, "LoadImage.image"), name)) for name in names
        ]
        server.wait(jobs[-1])
        history = server.get("/history")
    first, *_, last = (
        dict(history[job]["status"]["messages"])["execution_success"]["timestamp"] for job in jobs
    )
    ours, plain = (marks[-1][0] - marks[0][0]) / _QUEUED, (last - first) / 1000 / _QUEUED
    show("`quick`, seconds", {"a head": {"through `queue`": ours, "queued all at once": plain}})
    return {"queue": (ours / plain - 1) * 100}


def watch_memory(setting: Setting) -> Figures:
    with _server(setting) as server:
        marks = _watch(
            server, "queue", "quick", *setting.portraits(512, _JOBS), "--set", "UV Project.size=256"
        )
    early, late = _trend("`quick` at 256 px, jobs", marks)
    return {"job memory": late["server, MB"] / early["server, MB"]}


def _server(setting: Setting) -> Server:
    prepare_base(setting.folder)
    return Server(setting.folder, "--cache-classic", cpu=setting.device == "cpu")


def _watch(server: Server, *arguments: object) -> list[tuple[float, float, float]]:
    """Runs a command. At each finished item: the time, and the command's and the server's megabytes."""
    where = ["--server", server.url, "-o", str(server.base / "results")]
    command = [sys.executable, "-m", "avatartex", *map(str, arguments), *where]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        both = [psutil.Process(process.pid), psutil.Process(server.process.pid)]
        marks = []
        for line in process.stdout:
            if " -> " in line:
                ours, theirs = (each.memory_info().rss / 1e6 for each in both)
                marks.append((time.perf_counter(), ours, theirs))
    if process.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return marks


def _trend(title: str, marks: list[tuple[float, float, float]]) -> list[Figures]:
    """The second and the last tenth of the run. The first holds the loading of models."""
    tenth, columns = len(marks) // 10, {}
    for end in (2 * tenth, len(marks)):
        times, ours, theirs = zip(*marks[end - tenth - 1 : end], strict=True)
        columns[f"{end - tenth} to {end}"] = {
            "each, ms": (times[-1] - times[0]) / tenth * 1000,
            "command, MB": statistics.median(ours),
            "server, MB": statistics.median(theirs),
        }
    show(title, columns)
    return list(columns.values())
