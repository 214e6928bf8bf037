"""What the figures must stay under."""

from .measure import Figures

_TARGETS = {
    "share": ("warm portrait to GLB, as a share of `nricp_amberg`", 0.1),
    "memory": ("its peak memory, GB", 2),
    "glb": ("its GLB, MB", 8),
    "cold": ("a cold command, beyond that and importing torch, s", 3),
    "help": ("`avatartex --help`, s", 0.3),
    "start": ("added to ComfyUI's start, s", 0.2),
    "large time": ("time for ten times the pixels, as a multiple", 10),
    "large memory": ("memory for ten times the pixels, as a multiple", 10),
    "fine time": ("time at 4096 px, as a multiple", 16),
    "fine memory": ("peak memory at 4096 px, GB", 4),
    "poisson time": ("Poisson Fuse, as a share of pyamg", 0.25),
    "poisson error": ("its worst error, 8-bit levels", 0.5),
    "queue": ("added by `queue`, %", 5),
    "item time": ("time for an item, at 1,000 over that at 100", 1.1),
    "item memory": ("memory, at 1,000 items over that at 100", 1.1),
    "job memory": ("ComfyUI's memory, at 200 jobs over that at 20", 1.1),
}


def show_targets(figures: Figures) -> bool:
    """Prints those that `figures` bear on. Gives whether all of them are met."""
    if "warm" in figures and "amberg" in figures:
        figures = figures | {"share": figures["warm"] / figures["amberg"]}
    if "warm" in figures and "cold less torch" in figures:
        figures = figures | {"cold": figures["cold less torch"] - figures["warm"]}
    rows = [(label, figures[name], limit) for name, (label, limit) in _TARGETS.items() if name in figures]
    print("\n| Target | Measured | At most | |\n|---|---|---|---|")
    for label, value, limit in rows:
        print(f"| {label} | {value:.3g} | {limit} | {'met' if value <= limit else 'missed'} |")
    return all(value <= limit for _, value, limit in rows)
