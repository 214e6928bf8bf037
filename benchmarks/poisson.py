"""Poisson Fuse beside pyamg and SuperLU on one problem: 1024 px RGB, 35% masked, one thread, CPU seconds.

Our time is from pictures to picture. pyamg's is its set-up and three solves, at the loosest
tolerance that stays within half an 8-bit level; building its matrix is shown apart.
The run fails unless we are within half a level too, and four times as fast.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyamg
import torch

from ..core.texture.fuse import poisson_fuse
from .poisson_reference import exact_fuse, linear_system, random_problem, with_solution

TARGET = 4
CASES = {"seamless clone": (False, 0), "soft mask, own colour": (True, 1)}


def timed(work: Callable[[], Any], runs: int = 3) -> tuple[float, Any]:
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


def with_pyamg(matrix: Any, load: np.ndarray, tolerance: float) -> np.ndarray:
    solver = pyamg.ruge_stuben_solver(matrix)
    return np.stack([solver.solve(channel, tol=tolerance, accel="cg") for channel in load.T.copy()], 1)


def compare(soft: bool, keep_colour: float) -> bool:
    source, mask, base = random_problem((1024, 1024), 0, soft)
    direct, exact = timed(partial(exact_fuse, source, mask, base, keep_colour), 1)
    building, (matrix, load, free) = timed(partial(linear_system, source, mask, base, keep_colour))
    for tolerance in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6):
        peer, solution = timed(partial(with_pyamg, matrix, load, tolerance))
        if (peer_error := float((with_solution(base, free, solution) - exact).abs().max()) * 255) < 0.5:
            break
    ours, result = timed(partial(poisson_fuse, source, mask, base, None, keep_colour), 5)
    error = float((result - exact).abs().max()) * 255
    print(f"  ours    {ours:.3f} s, worst error {error:.2f} levels")
    print(f"  pyamg   {peer:.3f} s, worst error {peer_error:.2f} levels: {peer / ours:.1f} times ours")
    print(f"  SuperLU {direct - building:.3f} s; the matrix for either takes {building:.3f} s more")
    return error < 0.5 and peer >= TARGET * ours


def main() -> int:
    torch.set_num_threads(1)
    met = []
    for name, case in CASES.items():
        print(name)
        met.append(compare(*case))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
