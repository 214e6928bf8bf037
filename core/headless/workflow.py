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
    if not isinstance(node, dict) or not isinstance(meta := node.get("_meta", {}), dict):
        return False
    names = (node.get("class_type"), meta.get("title", ""))
    return isinstance(node.get("inputs"), dict) and all(isinstance(name, str) for name in names)


def find_input(workflow: Workflow, address: str) -> tuple[str, str]:
    """The node id and input name that NODE.INPUT means. NODE is an id, a title or a type."""
    matches = [
        (node_id, name)
        for node_id, node in workflow.items()
        for name in node["inputs"]
        for alias in {node_id, node["class_type"], node.get("_meta", {}).get("title")}
        if address == f"{alias}.{name}"
    ]
    if not matches:
        raise AvatarTexError(
            f"The workflow has no input {address}. Write NODE.INPUT, with a node's id or title."
        )
    if len(matches) > 1:
        choices = ", ".join(f"{node_id}.{name}" for node_id, name in matches)
        raise AvatarTexError(f"{address} could be any of {choices}. Name one of those.")
    return matches[0]


def with_input(workflow: Workflow, where: tuple[str, str], value: Any) -> Workflow:
    """A copy of `workflow` with one input changed."""
    node = workflow[where[0]]
    return workflow | {where[0]: node | {"inputs": node["inputs"] | {where[1]: value}}}


def upstream(workflow: Workflow, node_id: str) -> Workflow:
    """The node, and all that it needs."""
    needed, pending = set(), [node_id]
    while pending:
        if (current := pending.pop()) in workflow and current not in needed:
            needed.add(current)
            pending += [str(v[0]) for v in workflow[current]["inputs"].values() if isinstance(v, list) and v]
    return {key: node for key, node in workflow.items() if key in needed}


def essence(workflow: Workflow) -> Any:
    """What decides the result: renaming or regrouping a node does not."""
    return {node_id: [node["class_type"], node["inputs"]] for node_id, node in workflow.items()}
