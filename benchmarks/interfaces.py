"""Portrait to GLB through Python and through the command line."""

import json
import statistics

from .measure import CASES, FINE, LARGE, USUAL, Figures, Setting, medians, python, show

_WARM = """
import json, sys, time, avatartex
size, device, glb, *images = sys.argv[1:]
for image in images:
    started = time.perf_counter()
    result = avatartex.reconstruct(image, size=int(size), device=device)
    made = time.perf_counter()
    result.save(glb)
    saved = time.perf_counter()
    print(json.dumps({**result.report["stages"], "writing the GLB": saved - made, "all": saved - started}))
    del result
"""


def time_python(setting: Setting) -> Figures:
    columns, glb = {}, setting.folder / "head.glb"
    for case, (side, size) in CASES.items():
        pictures = setting.portraits(side, setting.runs_of(case) + 1)
        run = python("-c", _WARM, size, setting.device, glb, *pictures)
        columns[case] = medians([json.loads(line) for line in run.output.splitlines()[1:]])
        columns[case] |= {"peak memory, GB": run.gigabytes, "GLB, MB": glb.stat().st_size / 1e6}
    show("Python, warm, seconds", columns)
    usual, large, fine = (columns[case] for case in (USUAL, LARGE, FINE))
    return {
        "warm": usual["all"],
        "memory": usual["peak memory, GB"],
        "glb": usual["GLB, MB"],
        "large time": large["all"] / usual["all"],
        "large memory": large["peak memory, GB"] / usual["peak memory, GB"],
        "fine time": fine["all"] / usual["all"],
        "fine memory": fine["peak memory, GB"],
    }


def time_command(setting: Setting) -> Figures:
    def seconds(*arguments: object, runs: int = setting.runs) -> float:
        return statistics.median(python(*arguments).seconds for _ in range(runs))

    command = ["-m", "avatartex", "reconstruct", "-o", setting.folder / "out", "--force"]
    columns: dict[str, Figures] = {}
    for case in (USUAL, LARGE):
        (side, size), runs = CASES[case], setting.runs_of(case)
        pictures, options = setting.portraits(side, runs + 1), ["--device", setting.device, "--size", size]
        cold = seconds(*command, pictures[0], *options, runs=runs)
        further = (seconds(*command, *pictures, *options, runs=1) - cold) / runs
        columns[case] = {"cold, one picture": cold, "each further picture": further}
    usual = columns[USUAL]
    usual["`avatartex --help`"] = seconds(*command[:2], "--help")
    usual["`avatartex reconstruct --help`"] = seconds(*command[:3], "--help")
    usual["importing torch alone"] = seconds("-c", "import torch")
    show("Command line, seconds", columns)
    return {
        "cold less torch": usual["cold, one picture"] - usual["importing torch alone"],
        "help": usual["`avatartex --help`"],
    }
