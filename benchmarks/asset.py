"""The finishing stages on the sample portrait, in CPU seconds on one thread, and the GLB's size.

Each figure is the best of three warm runs. The peak memory is of the whole process, so give one size a run.
"""

import argparse
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..core.asset.assemble import assemble
from ..core.asset.export import asset_files
from ..core.asset.render import framing, render_asset
from ..core.models import PACK
from ..core.pipeline.run import reconstruct
from ..core.texture.delight import delight
from ..core.texture.fuse import poisson_fuse
from ..core.texture.project import project
from ..tools.comfy import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    size = parser.parse_args().size
    torch.set_num_threads(1)
    seconds: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        started = time.process_time()
        result = work(*arguments)
        seconds[name].append(time.process_time() - started)
        return result

    made = reconstruct(PACK / "samples" / "avatartex_turned.jpg", models=MODELS, size=size)
    textures, confidence = project(made.head, size)
    for _ in range(3):
        head = replace(made.head)  # a new head, so that nothing of it is cached
        timed("Delight", delight, head, textures, confidence, 1)
        timed("Poisson Fuse", poisson_fuse, textures[0], confidence[0], made.texture, head)
        asset = timed("assemble", assemble, head, made.texture)
        glb = timed("GLB", asset_files, asset, ["glb"])["head.glb"]
        timed("one frame of 512 px", render_asset, asset, framing(asset, 512))
    print(", ".join(f"{name} {min(runs):.2f}" for name, runs in seconds.items()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"GLB {len(glb) / 1e6:.1f} MB, peak memory {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
