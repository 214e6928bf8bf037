"""From faces to a fitted head."""

from collections.abc import Sequence

from ..devices import moved
from ..face.face import Face
from ..formats.template import builtin_template
from ..geometry.portrait_fit import fit_portrait
from ..head import Head
from .options import Options
from .stages import Stages


def plan(options: Options) -> dict[str, float]:
    """The stages that `fit` will run, in rough seconds. Raises if a file that they need is missing."""
    return {"Fit Portrait": 1.0}


def fit(faces: Sequence[Face], options: Options, stages: Stages) -> Head:
    template = moved(builtin_template(), stages.device)
    return stages.run("Fit Portrait", fit_portrait, faces, template)
