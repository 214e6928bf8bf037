"""Portrait to GLB through Python, the command line and ComfyUI, beside trimesh's `nricp_amberg`.

python -m avatartex.benchmarks.pipeline [--threads 1] [--device cuda] [--only python command comfyui peer]

Times are wall seconds, so run it on a quiet machine. Memory is the peak resident size (Linux and macOS).
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from PIL import Image

from ..core.formats.pictures import encode_png
from ..core.headless.workflow import Workflow, find_input, load_workflow, with_input
from ..core.models import PACK
from ..tools.comfy import MODELS, PACK_FOLDER, Server, prepare_base

PORTRAIT = PACK / "samples" / "avatartex_turned.jpg"
# The picture's and the texture's side. The second case has ten times the pixels of each.
CASES = {"usual": (1024, 1024), "ten times": (3238, 3264)}
PARTS = ("python", "command", "comfyui", "peer")

_WARM = """
import json, sys, time, avatartex
image, size, device, glb, runs = sys.argv[1:]
for _ in range(int(runs) + 1):
    started = time.perf_counter()
    result = avatartex.reconstruct(image, size=int(size), device=device)
    result.save(glb)
    print(json.dumps({"all": time.perf_counter() - started, **result.report["stages"]}))
    del result
"""
_PEER = """
from avatartex.benchmarks import nicp
case = nicp.problem(*nicp.builtin_pair())
import time; started = time.perf_counter()
nicp.amberg(case)
print(time.perf_counter() - started, len(case.truth))
"""


def python(*arguments: object) -> tuple[str, float, float]:
    """The output, seconds and peak megabytes of a fresh Python."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(map(str, arguments))}")
    return (
        output,
        time.perf_counter() - started,
        usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    )


def medians(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def show(label: str, figures: dict[str, float]) -> None:
    print(f"{label}: " + ", ".join(f"{name} {value:.2f}" for name, value in figures.items()), flush=True)


def time_python(pictures: dict[str, Path], folder: Path, device: str, runs: int) -> float:
    seconds = {}
    for case, picture in pictures.items():
        output, _, peak = python("-c", _WARM, picture, CASES[case][1], device, folder / "head.glb", runs)
        figures = medians([json.loads(line) for line in output.splitlines()[1:]])
        show(f"Python, warm, {case} (peak {peak:.0f} MB)", figures)
        seconds[case] = figures["all"]
    return seconds["usual"]


def time_command(pictures: dict[str, Path], folder: Path, device: str, runs: int) -> None:
    def seconds(*arguments: object) -> float:
        return statistics.median(python(*arguments)[1] for _ in range(runs))

    command = ["-m", "avatartex", "reconstruct", "-o", folder / "out", "--force", "--device", device]
    copies = [folder / f"copy{number}.jpg" for number in range(runs)]
    for copy in copies:
        copy.write_bytes(pictures["usual"].read_bytes())
    cold = seconds(*command, pictures["usual"])
    figures = {
        "--help": seconds("-m", "avatartex", "--help"),
        "reconstruct --help": seconds(*command[:3], "--help"),
        "import torch": seconds("-c", "import torch"),
        "cold": cold,
        "each further image": (python(*command, pictures["usual"], *copies)[1] - cold) / runs,
        "cold, ten times": python(*command, pictures["ten times"], "--size", CASES["ten times"][1])[1],
    }
    show("Command line", figures)


async def node_times(server: Server, workflow: Workflow) -> dict[str, float]:
    """Seconds in each node, from the events that the editor gets."""
    import aiohttp

    seconds: dict[str, float] = defaultdict(float)
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{server.url}/ws?clientId={server.id}") as ws,
    ):
        started = last = time.perf_counter()
        job, running = server.submit(workflow), "queueing"
        async for message in ws:
            event = message.json() if message.type == aiohttp.WSMsgType.TEXT else {}
            if event.get("type") == "executing" and event["data"].get("prompt_id") == job:
                seconds[running] += time.perf_counter() - last
                last = time.perf_counter()
                if event["data"]["node"] is None:
                    break
                running = workflow[event["data"]["node"]]["_meta"]["title"]
    server.wait(job)
    return {"all": last - started, **seconds}


def time_comfyui(pictures: dict[str, Path], folder: Path, device: str, runs: int) -> None:
    prepare_base(folder)
    with Server(folder, "--cache-none", cpu=device == "cpu") as server:
        found = re.search(rf"([\d.]+) seconds: .*{PACK_FOLDER}", server.log.read_text())
        print(f"ComfyUI's start, by its own log: {found[1] if found else 'no'} s for the pack")
        for case, picture in pictures.items():
            workflow = load_workflow("quick")
            name = server.upload(encode_png(Image.open(picture)))
            for address, value in (("LoadImage.image", name), ("UV Project.size", CASES[case][1])):
                workflow = with_input(workflow, find_input(workflow, address), value)
            timed = [asyncio.run(node_times(server, workflow)) for _ in range(runs + 1)]
            show(f"ComfyUI, warm, {case}", medians(timed[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", default="1", help="for us and for the peer")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=int, default=3, help="each figure is their median")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    os.environ.update({f"{library}_NUM_THREADS": arguments.threads for library in ("OMP", "MKL", "OPENBLAS")})
    os.environ["AVATARTEX_MODELS"] = str(MODELS)
    print(f"Seconds, on {arguments.device} with {arguments.threads} threads")
    with tempfile.TemporaryDirectory() as name:
        pictures = {case: Path(name, f"{case}.jpg") for case in CASES}
        for case, (side, _) in CASES.items():
            Image.open(PORTRAIT).resize((side, side)).save(pictures[case], quality=95)
        setting = (pictures, Path(name), arguments.device, arguments.runs)
        ours = time_python(*setting) if "python" in arguments.only else None
        if "command" in arguments.only:
            time_command(*setting)
        if "comfyui" in arguments.only:
            time_comfyui(*setting)
    if "peer" in arguments.only:
        seconds, vertices = python("-c", _PEER)[0].split()
        ratio = f", {float(seconds) / ours:.1f} times our whole warm run" if ours else ""
        print(f"nricp_amberg alone, on {vertices} vertices: {float(seconds):.2f}{ratio}")


if __name__ == "__main__":
    main()
