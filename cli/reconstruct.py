"""`avatartex reconstruct`"""

import argparse
from dataclasses import fields, replace
from pathlib import Path

from ..core.asset.finish import EXPRESSIONS, FORMATS, MATERIALS, MESHES
from ..core.errors import AvatarTexError
from ..core.headless.folders import REPORT, JobFolders
from ..core.headless.jobs import Job
from ..core.pipeline.batch import ReconstructWork
from ..core.pipeline.options import DEFAULT_PRESET, SCHEDULES, Options, check_views, preset_names
from .batch import add_batch_arguments, gather_images, run_batch
from .common import UsageError, add_device_argument, add_models_argument, complain, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER", help="one head for each")
    presets = f"{', '.join(preset_names())}, or a file; other options change it (default: %(default)s)"
    parser.add_argument("--preset", default=DEFAULT_PRESET, metavar="NAME", help=presets)

    add = parser.add_argument_group("the portrait").add_argument
    add("--views", nargs="+", type=Path, default=[], metavar="IMAGE", help="more pictures of the same person")
    add("--face", type=int, metavar="N", help="which face to take: 0 is the largest, 1 the next")
    add("--pins", type=Path, metavar="FILE", help="corrected points, saved from the Find Face node")
    add("--exclude", type=Path, metavar="MASK", help="white where the portrait must not be used")

    group = parser.add_argument_group("shape")
    group.add_argument("--template", metavar="NAME_OR_FILE", help="the topology and UVs (default: built in)")
    group.add_argument(
        "--no-mesh-colours",
        dest="mesh_colours",
        action="store_const",
        const=False,
        help="take colour from the pictures alone",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--mesh", type=Path, metavar="FILE", help="wrap the template round this head mesh")
    add("--unique3d", action="store_const", const=True, help="make that mesh with Unique3D")

    add = parser.add_argument_group("texture").add_argument
    add("--size", type=int, help=f"in pixels (default: {Options.size})")
    add(
        "--delight",
        type=float,
        metavar="0..1",
        help=f"how much light to remove (default: {Options.delight:g})",
    )
    add("--inpainter", metavar="FILE", help="complete the texture with this trained inpainter")
    add("--stylegan", metavar="FILE", help="correct the texture with this StyleGAN")
    add("--vgg", metavar="FILE", help="for the StyleGAN's loss (default: VGG-19)")
    add(
        "--refine-workflow", metavar="NAME_OR_FILE", help="take FLUX's models and settings from this workflow"
    )
    add("--schedule", choices=SCHEDULES, help=f"for the StyleGAN (default: {Options.schedule})")
    add(
        "--no-refine",
        dest="refine",
        action="store_const",
        const=False,
        help="leave out the preset's FLUX stage",
    )
    add("--seed", type=int, metavar="N", help=f"default: {Options.seed}")

    add = parser.add_argument_group("files").add_argument
    add(
        "--expression",
        choices=EXPRESSIONS,
        help=f"keep bakes in the portrait's (default: {Options.expression})",
    )
    add("--material", choices=MATERIALS, help=f"default: {Options.material}")
    add("--mesh-detail", choices=MESHES, help=f"default: {Options.mesh_detail}")
    add("--format", dest="formats", metavar=",".join(FORMATS), help=f"default: {','.join(Options.formats)}")

    add_device_argument(parser)
    add_models_argument(parser)
    add_batch_arguments(parser, needs_server=False)


def run(arguments: argparse.Namespace) -> int:
    images = gather_images(arguments.images)
    work = _work(arguments, len(images))
    folders = JobFolders(arguments.output, work.settings())
    jobs = folders.missing(images, arguments.force)
    if jobs and not arguments.ray:
        _check(work.options)
    pinned = []

    def store(job: Job, files: dict[str, bytes]) -> Path:
        pinned.append(b'"pins": 0' not in files[REPORT])
        return folders.store(job, files)

    with progress_bar("Reconstructing") as progress:
        work = work if arguments.ray else replace(work, progress=progress)
        status = run_batch(work, jobs, len(images), store, arguments, work.options.device)
    if arguments.pins and len(pinned) == len(images) and not any(pinned):
        complain(f"The pins in {arguments.pins} were placed on other pictures, so none was used.")
    return status


def _work(arguments: argparse.Namespace, count: int) -> ReconstructWork:
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
    given["server"] = next(iter(arguments.server), None)
    views = gather_images(arguments.views)
    try:
        check_views(len(views) + 1)
        options = Options.of(arguments.preset, **{k: v for k, v in given.items() if v is not None})
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    if count > 1 and (views or options.mesh):
        raise UsageError("--views and --mesh describe one person. Give one portrait with them.")
    if options.refine and not options.server:
        raise UsageError(
            "This preset ends with FLUX, which runs in ComfyUI. Give --server URL, or --no-refine."
        )
    if options.server and not options.refine:
        raise UsageError(
            "--server is for the FLUX stage of --preset paper or best. To run a workflow, use `queue`."
        )
    return ReconstructWork(options, tuple(views))


def _check(options: Options) -> None:
    """Says once what would otherwise fail every job."""
    from ..core.formats.images import load_mask
    from ..core.formats.pins import load_pins
    from ..core.pipeline.run import plan
    from ..core.pipeline.stages import choose_device

    plan(options)
    choose_device(options.device)
    if options.pins:
        load_pins(options.pins)
    if options.exclude:
        load_mask(options.exclude)
