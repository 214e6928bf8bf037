"""What the verbs share."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AvatarTexError
from ..core.models import default_folder

if TYPE_CHECKING:
    from ..core.progress import Progress


class UsageError(AvatarTexError):
    """The arguments make no sense. The exit status is 2."""


def complain(message: str) -> None:
    print(f"avatartex: {message}", file=sys.stderr)


def add_models_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models", type=Path, default=default_folder(), metavar="FOLDER", help="default: %(default)s"
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="D", help="cpu, cuda, cuda:1, mps... (default: a GPU if there is one)"
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def not_negative(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must be 0 or more")
    return int(text)


@contextmanager
def progress_bar(label: str) -> Iterator["Progress"]:
    """A bar on a terminal, and nothing in a log."""
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=label, total=1.0, bar_format=layout, leave=False, disable=None) as bar:

        def report(done: float, preview: Any = None) -> None:
            bar.update(min(done, 1) - bar.n)

        yield report
