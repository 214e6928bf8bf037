"""`avatartex queue`"""

import argparse
import json
from pathlib import Path

from ..core.errors import AvatarTexError
from ..core.headless.folders import JobFolders
from ..core.headless.queue import QueueWork
from ..core.headless.workflow import Workflow, essence, find_input, load_workflow, with_input
from .batch import add_batch_arguments, gather_images, run_batch
from .common import UsageError, not_negative, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workflow", metavar="WORKFLOW", help="a file from Export (API), or a shipped one's name"
    )
    parser.add_argument(
        "images", nargs="*", type=Path, metavar="IMAGE", help="files or folders; one run for each"
    )
    parser.add_argument("--count", type=positive, metavar="N", help="run over this many item numbers instead")
    parser.add_argument(
        "--input", metavar="NODE.INPUT",
        help="what takes each image or number (default: the only Load Image, or TexHub Prompt's item)",
    )  # fmt: skip
    add_start_argument(parser)
    add_set_argument(parser)
    add_batch_arguments(parser, needs_server=True)


def add_start_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", type=not_negative, default=0, metavar="N", help="the first item number")


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="NODE.INPUT=VALUE",
        help="change an input; NODE is an id, a title or a type",
    )  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    if arguments.images and arguments.count:
        raise UsageError("Give images or --count, not both.")
    workflow = edited_workflow(arguments)
    where = None
    if arguments.images or arguments.count:
        default = "LoadImage.image" if arguments.images else "AvatarTexTexHubPrompt.item"
        try:
            where = find_input(workflow, arguments.input or default)
        except AvatarTexError as error:
            raise UsageError(f"{error} --input says which input takes each image or number.") from error
        workflow = with_input(workflow, where, None)
    numbers = range(arguments.start, arguments.start + (arguments.count or 1))
    sources = gather_images(arguments.images) or numbers
    folders = JobFolders(arguments.output, essence(workflow))
    jobs = folders.missing(sources, arguments.force)
    return run_batch(QueueWork(workflow, where), jobs, len(sources), folders.store, arguments)


def edited_workflow(arguments: argparse.Namespace) -> Workflow:
    try:
        workflow = load_workflow(arguments.workflow)
        for change in arguments.set:
            workflow = _changed(workflow, change)
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    return workflow


def _changed(workflow: Workflow, change: str) -> Workflow:
    address, equals, text = change.partition("=")
    if not equals:
        raise AvatarTexError(f"--set {change} has no value. Write NODE.INPUT=VALUE.")
    node, name = where = find_input(workflow, address)
    if isinstance(workflow[node]["inputs"][name], str):
        return with_input(workflow, where, text)
    try:
        return with_input(workflow, where, json.loads(text))
    except json.JSONDecodeError as error:
        raise AvatarTexError(f"{address} takes a number, true or false, not {text!r}.") from error
