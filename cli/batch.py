"""What `reconstruct`, `queue` and `texhub generate` share: inputs, workers, progress and failures."""

import argparse
import glob
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.formats.files import write_json
from ..core.formats.pictures import list_images
from ..core.headless.jobs import PATIENCE, Job, Work, run_here
from .common import UsageError, complain, positive

FAILURES = "failures.json"


def add_batch_arguments(parser: argparse.ArgumentParser, needs_server: bool) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the output folder")
    group = parser.add_argument_group("where it runs")
    group.add_argument(
        "--server", action="append", default=[], required=needs_server, metavar="URL",
        help="a running ComfyUI, such as http://127.0.0.1:8188; with --ray, give one for each worker",
    )  # fmt: skip
    group.add_argument(
        "--patience", type=float, default=PATIENCE, metavar="SECONDS",
        help="how long to wait for a lost server or worker (default: %(default).0f)",
    )  # fmt: skip
    group.add_argument("--ray", metavar="ADDRESS", help="spread the jobs over this Ray cluster")
    if not needs_server:
        group.add_argument(
            "--workers", type=positive, help="with --ray (default: one per GPU, or per 4 CPUs)"
        )
    group.add_argument("--force", action="store_true", help="also redo what is already done")
    group.add_argument("--verbose", action="store_true", help="show a traceback for unexpected errors")


def gather_images(paths: list[Path]) -> list[Path]:
    """Each picture once. A missing file stays in the list, to fail in its turn."""
    images: dict[str, Path] = {}
    for path in paths:
        if path.is_dir():
            found = list_images(path)
            if not found:
                raise UsageError(f"There are no pictures directly in {path}.")
        else:  # Windows shells leave wildcards to the program
            found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path)))) or [path]  # noqa: PTH207
        for image in found:
            images.setdefault(os.path.realpath(image), image)
    return list(images.values())


def run_batch(
    work: Work,
    jobs: list[Job],
    total: int,
    store: Callable[[Job, Any], object],
    arguments: argparse.Namespace,
    device: str | None = "cpu",
) -> int:
    """Runs `jobs`, the missing ones of `total`, and prints what `store` says of each. Gives the status."""
    from tqdm import tqdm

    if len(arguments.server) > 1 and not arguments.ray:
        raise UsageError("Several servers need --ray, which gives each its own worker.")
    if arguments.verbose:
        logging.basicConfig()
        logging.getLogger("avatartex").setLevel(logging.DEBUG)
    if len(jobs) < total:
        print(f"{total - len(jobs)} of {total} already done in {arguments.output} (--force redoes them).")
    if not jobs:
        return 0
    if arguments.ray:
        from ..core.headless.cluster import run_on_ray

        workers = getattr(arguments, "workers", None)
        outcomes = run_on_ray(
            work, jobs, arguments.ray, arguments.server, workers, device, arguments.patience
        )
    else:
        outcomes = run_here(work, jobs, next(iter(arguments.server), None), arguments.patience)
    failures = {}
    try:
        for outcome in tqdm(outcomes, total=len(jobs), unit="item", disable=True if len(jobs) == 1 else None):
            if outcome.error is None:
                line = f"{outcome.job.label} -> {store(outcome.job, outcome.result)}"
                with tqdm.external_write_mode():
                    print(line, flush=True)
            else:
                failures[outcome.job.label] = outcome.error
                with tqdm.external_write_mode():
                    complain(f"{outcome.job.label}: {outcome.error}")
    finally:
        if failures and total > 1:
            write_json(arguments.output / FAILURES, {"version": 1, "failures": failures})
    if not failures:
        (arguments.output / FAILURES).unlink(missing_ok=True)
    elif total > 1:
        complain(f"{len(failures)} of {total} failed, as listed in {arguments.output / FAILURES}.")
    return 1 if failures else 0
