"""Workflows in ComfyUI's API form: a dictionary of nodes by id."""

from pathlib import Path
from typing import Any

from ..errors import AvatarTexError
from ..formats.files import read_json
from ..models import PACK

Workflow = dict[str, dict[str, Any]]

SHIPPED = PACK / "workflows" / "api"


def load_workflow(source: str | Path) -> Workflow:
    """Reads a file, or the shipped workflow of that name."""
    path = Path(source)
    if not path.is_file():
        shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.json"))}
        if str(source) not in shipped:
            raise AvatarTexError(
                f"There is no workflow {source}. Give a file, or one of: {', '.join(shipped)}."
            )
        path = shipped[str(source)]
    workflow = read_json(path)
    if isinstance(workflow, dict) and isinstance(workflow.get("nodes"), list):
        raise AvatarTexError(
            f"{path.name} is in the editor's form. Open it in ComfyUI, choose File > Export (API), and give "
            "that file."
        )
    if not (workflow and isinstance(workflow, dict) and all(map(_is_node, workflow.values()))):
        raise AvatarTexError(f"{path.name} is not a ComfyUI workflow. Make one with File > Export (API).")
    return workflow


def nodes_of(workflow: Workflow, class_type: str) -> list[dict[str, Any]]:
    """The inputs of each node of that type. Changing them changes the workflow."""
    return [node["inputs"] for node in workflow.values() if node["class_type"] == class_type]


def _is_node(node: Any) -> bool:
    return isinstance(node, dict) and "class_type" in node and isinstance(node.get("inputs"), dict)
