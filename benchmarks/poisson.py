"""Poisson Fuse beside pyamg and SuperLU on one problem: 1024 px RGB, 35% masked, CPU seconds.

Our time is from pictures to picture. pyamg's is its set-up and three solves, at the loosest
tolerance that stays within half an 8-bit level; building its matrix is shown apart.
"""

import json
from functools import partial
from typing import Any

import numpy as np
import pyamg

from ..core.texture.fuse import poisson_fuse
from .measure import Figures, timed
from .poisson_reference import exact_fuse, linear_system, random_problem, with_solution

CASES = {"hard mask, `keep_colour` 0": (False, 0), "soft mask, `keep_colour` 1": (True, 1)}


def with_pyamg(matrix: Any, load: np.ndarray, tolerance: float) -> np.ndarray:
    solver = pyamg.ruge_stuben_solver(matrix)
    return np.stack([solver.solve(channel, tol=tolerance, accel="cg") for channel in load.T.copy()], 1)


def compare(soft: bool, keep_colour: float) -> Figures:
    source, mask, base = random_problem((1024, 1024), 0, soft)
    exact, direct = timed(partial(exact_fuse, source, mask, base, keep_colour))
    (matrix, load, free), building = timed(partial(linear_system, source, mask, base, keep_colour), 3)
    for tolerance in (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6):
        solution, peer = timed(partial(with_pyamg, matrix, load, tolerance), 3)
        if (peer_error := float((with_solution(base, free, solution) - exact).abs().max()) * 255) < 0.5:
            break
    result, ours = timed(partial(poisson_fuse, source, mask, base, None, keep_colour), 5)
    return {
        "ours": ours,
        "pyamg with its set-up": peer,
        "SuperLU": direct - building,
        "building the matrix for either": building,
        "our error, levels": float((result - exact).abs().max()) * 255,
        "pyamg's error, levels": peer_error,
    }


if __name__ == "__main__":
    print(json.dumps({name: compare(*case) for name, case in CASES.items()}))
