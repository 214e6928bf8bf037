"""How a head is finished and saved, with the defaults. Needs no torch."""

from dataclasses import dataclass

from ..errors import AvatarTexError

EXPRESSIONS = ("neutral", "keep")
MATERIALS = ("auto", "lit", "unlit")
MESHES = ("full", "light")
FORMATS = ("glb", "obj")


@dataclass(frozen=True)
class Finish:
    """The choices that Save Head and Render Head share."""

    expression: str = EXPRESSIONS[0]  # "keep" bakes in the first portrait's expression and gaze
    material: str = MATERIALS[0]  # "auto" is unlit for anime and lit for the rest
    mesh: str = MESHES[0]

    def __post_init__(self) -> None:
        for name, choices in (("expression", EXPRESSIONS), ("material", MATERIALS), ("mesh", MESHES)):
            if (value := getattr(self, name)) not in choices:
                raise AvatarTexError(f"The {name} cannot be {value!r}. Choose from {', '.join(choices)}.")
