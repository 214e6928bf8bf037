"""Imports point one way, and the manual agrees with the product."""

import ast
import re
import shlex
from importlib.util import resolve_name

import pytest

from avatartex import __version__
from avatartex.cli.main import parse
from avatartex.core.models import PACK, manifest

PAGES = [*PACK.glob("*.md"), *PACK.glob("docs/*.md"), *PACK.glob("web/docs/*.md")]
HOST = ("comfy", "comfy_api", "comfy_execution", "comfy_extras", "folder_paths", "server")
# What may be imported only from the places named.
ONLY_FROM = {
    **dict.fromkeys(HOST, ("nodes",)),
    **dict.fromkeys(("avatartex.tests", "avatartex.tools", "avatartex.benchmarks"), ()),
    "avatartex.nodes": ("nodes",),
    "avatartex.cli": ("cli",),
    "avatartex.core.evaluation": ("cli", "core/evaluation"),
    "avatartex.core.pipeline": ("cli", "nodes", "core/evaluation", "core/pipeline"),
    "huggingface_hub": ("cli/models.py",),
    "requests": ("cli/models.py", "core/headless/client.py"),
}


def imports(path):
    package = ".".join(["avatartex", *path.relative_to(PACK).parent.parts])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            assert node.level or not module.startswith("avatartex"), f"{path}: ComfyUI needs it relative"
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = [
        f"{path.relative_to(PACK)} imports {name}"
        for folder in ("cli", "core", "nodes")
        for path in (PACK / folder).rglob("*.py")
        for name in imports(path)
        for guarded, places in ONLY_FROM.items()
        if f"{name}.".startswith(f"{guarded}.") and not any(path.is_relative_to(PACK / p) for p in places)
    ]
    assert wrong == []


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            text = target.read_text("utf-8").lower() if anchor and target.exists() else ""
            anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", text)]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_command_takes_every_line_that_the_manual_shows(capsys):
    lines = [
        line
        for page in PAGES
        for block in re.findall(r"(?s)```sh\n(.*?)```", page.read_text("utf-8"))
        for line in re.findall(r"(?m)^avatartex (.*)", block.replace("\\\n", " "))
    ]
    assert len(lines) > 15
    for line in lines:
        try:
            parse(shlex.split(line, comments=True))
        except SystemExit as stop:
            if stop.code:
                pytest.fail(f"avatartex {line}\n{capsys.readouterr().err}")


def test_the_manual_lists_every_model_and_the_version_is_one():
    listed = re.findall(r"(?m)^\| `(\w+)` \|", (PACK / "docs" / "models.md").read_text("utf-8"))
    assert sorted(listed) == sorted(manifest())
    assert f'\nversion = "{__version__}"\n' in (PACK / "pyproject.toml").read_text("utf-8")
