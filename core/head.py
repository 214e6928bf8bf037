"""A fitted head, and the pictures that it was seen in."""

from dataclasses import dataclass, field

from torch import Tensor

from .face.face import Face
from .geometry.template import Template
from .render.camera import Camera


@dataclass(frozen=True, eq=False)
class View:
    """How the head appears in one picture."""

    face: Face
    camera: Camera  # over the whole of `face.image`
    expression: Tensor  # [E] weights of the template's expressions
    gaze: Tensor  # [2] radians that both eyes turn towards +X and +Y
    # [V,3] what this picture's expression does that the weights cannot say, such as a wide laugh
    residual: Tensor | None = None
    spare: bool = False  # a render of a mesh, which only fills what the portraits do not show


@dataclass(frozen=True, eq=False)
class Head:
    """A template in one person's shape."""

    template: Template
    vertices: Tensor  # [V,3] neutral, in metres
    views: tuple[View, ...] = ()
    report: dict[str, float] = field(default_factory=dict)  # how well it fits
