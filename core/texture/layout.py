"""A model knows one UV layout."""

from ..errors import AvatarTexError
from ..geometry.template import Template


def check_layout(layout: str, template: Template, model: str) -> None:
    if layout != template.layout:
        raise AvatarTexError(
            f"This {model} paints the UV layout {layout!r}, but the template {template.name!r} has "
            f"{template.layout!r}. Use a template with the model's layout and then Transfer Texture, "
            "or train a model for this one."
        )
