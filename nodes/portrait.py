"""Fit Portrait."""

from comfy_api.latest import io

from ..core.face.face import Face
from ..core.formats.template import builtin_template
from ..core.geometry.portrait_fit import fit_portrait
from ..core.geometry.template import Template
from ..core.limits import MAX_VIEWS
from ..core.pipeline.options import check_views
from .sockets import FacesType, HeadType, TemplateType, output, progress_bar, schema, to_device


class FitPortrait(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        tooltip = "Another picture of the same person, of any size, from a Find Face of its own."
        more = io.Autogrow.TemplateNames(
            FacesType.Input("view", tooltip=tooltip), [f"view_{n + 2}" for n in range(MAX_VIEWS - 1)], min=0
        )
        return schema(
            "Fit Portrait",
            "Fits the template's shape to one or more pictures, with a camera and an expression for each.",
            inputs=[
                FacesType.Input("face", tooltip="From Find Face. The first picture is the portrait."),
                TemplateType.Input("template", optional=True, tooltip="Left open, the built-in head."),
                io.Autogrow.Input("views", more, optional=True, tooltip=tooltip),
            ],
            outputs=[
                HeadType.Output("head", tooltip="The neutral head, and how it appears in each picture.")
            ],
        )

    @classmethod
    def execute(
        cls,
        face: tuple[Face, ...],
        template: Template | None = None,
        views: dict[str, tuple[Face, ...]] | None = None,
    ) -> io.NodeOutput:
        faces = sum((views or {}).values(), face)
        check_views(len(faces))
        head = fit_portrait(
            to_device(faces), to_device(template or builtin_template()), progress=progress_bar()
        )
        return output(head)


NODES = [FitPortrait]
