"""TexHub Guide."""

from comfy_api.latest import io

from ..core.formats.template import builtin_template
from ..core.geometry.template import Template
from ..core.head import Head
from ..core.texhub.guide import draw_guide
from .sockets import HeadType, TemplateType, output, schema, size_input


class TexHubGuide(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub Guide",
            "Draws the outlines of eyes, nose and lips in a template's UV layout, for a canny ControlNet.",
            inputs=[
                size_input("The picture's width and height. Match the size at which FLUX works."),
                TemplateType.Input("template", optional=True, tooltip="Default: the built-in one."),
                HeadType.Input("head", optional=True, tooltip="Uses this head's template instead."),
            ],
            outputs=[io.Image.Output("guide")],
        )

    @classmethod
    def execute(cls, size: int, template: Template | None = None, head: Head | None = None) -> io.NodeOutput:
        return output(draw_guide(head.template if head else template or builtin_template(), size)[None])


NODES = [TexHubGuide]
