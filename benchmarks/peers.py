"""The peers, each beside our stage on the same problem, in a process of its own."""

import json

from .measure import Figures, Setting, python, show

_AMBERG = """
import time
from avatartex.benchmarks import nicp
case = nicp.problem(*nicp.builtin_pair())
started = time.perf_counter()
nicp.amberg(case)
print(time.perf_counter() - started, len(case.truth))
"""


def time_peers(setting: Setting) -> Figures:
    seconds, vertices = python("-c", _AMBERG).output.split()
    show("Seconds", {"peer": {f"trimesh's `nricp_amberg` on {int(vertices):,} vertices": float(seconds)}})
    poisson = json.loads(python("-m", f"{__package__}.poisson").output)
    show("Poisson fusion, seconds", poisson)
    show("Rasterising at 1024 px", json.loads(python("-m", f"{__package__}.raster").output))
    return {
        "amberg": float(seconds),
        "poisson time": max(case["ours"] / case["pyamg with its set-up"] for case in poisson.values()),
        "poisson error": max(case["our error, levels"] for case in poisson.values()),
    }
