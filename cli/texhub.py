"""`avatartex texhub`: seed, lora, generate and report."""

import argparse
from pathlib import Path
from typing import Any

from ..core.errors import AvatarTexError
from ..core.formats.files import atomic_file, discard_partials, read_text
from ..core.headless.client import Client
from ..core.headless.jobs import Job, attempt, connect
from ..core.headless.workflow import nodes_of, with_input
from ..core.texhub.dataset import REJECTED, TextureSet
from ..core.texhub.generate import GenerateWork
from ..core.texhub.prompts import parse_words
from ..core.texhub.report import contact_sheet, summary
from . import texhub_seed
from .batch import add_batch_arguments, run_batch
from .common import UsageError, not_negative, positive
from .queue import add_set_argument, add_start_argument, edited_workflow

PAPER_COUNT = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")

    def step(name: str, action: Any, summary: str) -> argparse.ArgumentParser:
        added = steps.add_parser(name, help=summary, description=summary.capitalize() + ".")
        added.set_defaults(step=action)
        return added

    texhub_seed.add_arguments(
        step("seed", texhub_seed.run, "make the captioned set that the LoRA learns from")
    )

    lora = step("lora", train_lora, "train the LoRA on a server, chunk by chunk")
    lora.add_argument("--server", required=True, metavar="URL", help="a running ComfyUI")
    lora.add_argument("--workflow", default="texhub_train_lora", help="an API file (default: %(default)s)")
    add_set_argument(lora)

    more = step("generate", generate, "generate textures on a server, into a set")
    more.add_argument(
        "--count", type=positive, required=True, metavar="N", help=f"the paper made {PAPER_COUNT}"
    )
    add_start_argument(more)
    more.add_argument("--seed", type=not_negative, help="of the whole set (default: the workflow's)")
    more.add_argument("--words", type=Path, metavar="FILE", help="your own word lists")
    more.add_argument("--workflow", default="texhub_generate", help="an API file (default: %(default)s)")
    add_set_argument(more)
    add_batch_arguments(more, needs_server=True)

    review = step("report", report, "count a set by style, and draw a contact sheet")
    review.add_argument("folder", type=Path, metavar="SET")
    review.add_argument("--sheet", type=Path, metavar="FILE", help="default: SET/__report/sheet.jpg")
    review.add_argument(
        "--count", type=positive, default=48, metavar="N", help="on the sheet (default: %(default)s)"
    )


def run(arguments: argparse.Namespace) -> int:
    return arguments.step(arguments)


def train_lora(arguments: argparse.Namespace) -> int:
    workflow = edited_workflow(arguments)
    if any(len(nodes_of(workflow, f"AvatarTexTexHubLoRA{part}")) != 1 for part in ("Chunk", "Save")):
        raise UsageError("The workflow needs one TexHub LoRA Chunk and one TexHub LoRA Save.")

    def chunk(job: Job, server: Client | None) -> dict[str, Any]:
        assert server
        counted = [shown for shown in server.run(workflow).values() if "avatartex_steps" in shown]
        return max(counted, key=lambda shown: shown["avatartex_steps"])

    server, before = connect(arguments.server), None
    while True:
        outcome = attempt(chunk, Job("chunk", 0), server)
        if outcome.error:
            raise AvatarTexError(outcome.error)
        print(outcome.result["text"][0].partition(" Queue again")[0], flush=True)
        done, total = outcome.result["avatartex_steps"]
        if done >= total:
            return 0
        if done == before:
            raise AvatarTexError(
                "Training does not advance. Connect TexHub LoRA Chunk as the shipped workflow does."
            )
        before = done


def generate(arguments: argparse.Namespace) -> int:
    workflow = edited_workflow(arguments)
    try:
        prompt = GenerateWork.of(workflow).prompt
        if arguments.seed is not None:
            workflow = with_input(workflow, (prompt, "seed"), arguments.seed)
        if arguments.words:
            parse_words(words := read_text(arguments.words))
            workflow = with_input(workflow, (prompt, "words"), words)
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    work, textures = GenerateWork.of(workflow), TextureSet(arguments.output)
    jobs = work.missing(textures, range(arguments.start, arguments.start + arguments.count), arguments.force)
    for folder in (textures.folder, textures.folder / REJECTED):
        discard_partials(folder, (f"{job.name}.png" for job in jobs))

    def store(job: Job, png: bytes) -> str:
        record = work.store(textures, job, png)
        return f"{textures.path(record)} {record['rejected']}".strip()

    status = run_batch(work, jobs, arguments.count, store, arguments)
    print(f"The set has {len(textures.kept)} textures, and {len(textures.rejected)} set aside.")
    return status


def report(arguments: argparse.Namespace) -> int:
    textures = TextureSet(arguments.folder)
    if not textures.kept and not textures.rejected:
        raise AvatarTexError(f"There are no textures in {arguments.folder}. Give the folder of a TexHub set.")
    print(summary(textures))
    sheet = arguments.sheet or arguments.folder / "__report" / "sheet.jpg"
    if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise UsageError("--sheet must end in .jpg, .png or .webp.")
    with atomic_file(sheet) as partial:
        contact_sheet(textures, arguments.count).save(partial, quality=90)
    print(f"Contact sheet: {sheet}")
    return 0
