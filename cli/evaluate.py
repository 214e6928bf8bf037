"""`avatartex evaluate`"""

import argparse
from dataclasses import fields
from pathlib import Path

from ..core.errors import AvatarTexError
from ..core.evaluation.rows import NOISE_STEPS, ROWS
from ..core.models import MissingModelError
from ..core.pipeline.options import Options
from ..core.texture.schedules import SCHEDULES
from .batch import gather_images
from .common import UsageError, add_device_argument, add_models_argument, complain, positive, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER", help="portraits")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="for table.md, sheet.png and scores.json",
    )
    add(
        "--rows", nargs="+", choices=list(ROWS), default=list(ROWS), help="default: all that the models allow"
    )
    add("--stylegan", metavar="FILE", help='for rows a to c; "stylegan" is the authors\' file')
    add("--inpainter", metavar="FILE", help="for rows b to f")
    add("--vgg", metavar="FILE", help="for the correction's loss (default: VGG-19)")
    add("--server", metavar="URL", help="a ComfyUI with FLUX, for rows c and f")
    add(
        "--refine-workflow",
        default="paper",
        metavar="NAME_OR_FILE",
        help="whose FLUX models to use (default: paper)",
    )
    add("--schedule", choices=SCHEDULES, default="paper", help="for the StyleGAN (default: paper)")
    add(
        "--noise-steps",
        type=positive,
        default=NOISE_STEPS,
        metavar="N",
        help="in rows d to f (default: %(default)s)",
    )
    add("--unique3d", action="store_true", help="take the shape from Unique3D, as the paper does")
    add("--template", metavar="NAME_OR_FILE", help="default: the built-in one")
    add("--size", type=int, help=f"of the textures (default: {Options.size})")
    add("--seed", type=int, metavar="N", help=f"default: {Options.seed}")
    add_device_argument(parser)
    add_models_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
    try:
        options = Options.of(**{name: value for name, value in given.items() if value is not None})
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    images = gather_images(arguments.images)
    arguments.output.mkdir(parents=True, exist_ok=True)

    from ..core.evaluation.evaluate import Evaluation

    evaluation = Evaluation(options, [row for row in ROWS if row in arguments.rows], arguments.noise_steps)
    with progress_bar("Evaluating") as progress:
        for done, path in enumerate(images, 1):
            try:
                evaluation.add(path)
            except MissingModelError:
                raise
            except AvatarTexError as error:
                complain(f"{path}: {error}")
            else:
                evaluation.save(arguments.output)  # a run of hours leaves what it has if it is stopped
            progress(done / len(images))
    if evaluation.scores:
        print(evaluation.table(), end="")
    return int(len(evaluation.scores) < len(images))
