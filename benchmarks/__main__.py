"""Times AvatarTex through Python, the command line and ComfyUI, beside its peers, and checks its targets.

    python -m avatartex.benchmarks [--device cuda] [--threads 1] [--only PART...]

Run it on a quiet machine, under Linux or macOS. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ..tools.comfy import MODELS
from . import batches, interfaces, nodes, peers
from .measure import Figures, Setting
from .targets import show_targets

PARTS = {
    "python": interfaces.time_python,
    "command": interfaces.time_command,
    "peers": peers.time_peers,
    "nodes": nodes.time_nodes,
    "items": batches.time_items,
    "queue": batches.time_queue,
    "memory": batches.watch_memory,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu", help="for us; the peers run on the CPU")
    parser.add_argument("--threads", default="1", help="for us and for the peers")
    parser.add_argument(
        "--runs", type=int, default=3, help="a usual case gets their median; a large one runs once"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    os.environ.update({f"{library}_NUM_THREADS": arguments.threads for library in ("OMP", "MKL", "OPENBLAS")})
    os.environ["AVATARTEX_MODELS"] = str(MODELS)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users do not compile the pack at every start
    print(f"On {arguments.device}, threads: {arguments.threads}, load before: {os.getloadavg()[0]:.1f}")
    figures: Figures = {}
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            figures |= PARTS[part](Setting(Path(folder), arguments.device, arguments.runs))
    return 0 if show_targets(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
