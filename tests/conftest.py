"""Fixtures: the reference data, the small models, a real ComfyUI and its editor in Chromium."""

import os
import sys
from pathlib import Path

import pytest

from avatartex.core.models import PACK, manifest
from avatartex.tools import comfy as host

os.environ["HF_HUB_OFFLINE"] = "1"  # the pack must work offline, so no test may download


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has everything but a GPU, so any other skip there is a missing install step."""
    report = yield
    if os.environ.get("CI") and report.skipped and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if os.environ.get("CI") and report.skipped:
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data() -> Path:
    """Portraits, heads and reference outputs that are not ours to ship."""
    folder = Path(os.environ.get("AVATARTEX_TEST_DATA") or PACK.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("needs the reference data, which is not part of the repository (AVATARTEX_TEST_DATA)")
    return folder


@pytest.fixture(scope="session")
def models() -> Path:
    """A folder with the models of the `quick` preset. Do not write to it."""
    if not all(m.installed(host.MODELS) for m in manifest().values() if "quick" in m.presets):
        pytest.skip("needs the small models: run `make test`")
    return host.MODELS


@pytest.fixture(scope="session")
def portrait() -> Path:
    """The sample that the `quick` workflow loads."""
    return PACK / "samples" / "avatartex_portrait.jpg"


@pytest.fixture(scope="session")
def comfy_source() -> Path:
    if not (host.COMFYUI / "main.py").exists():
        pytest.skip("needs ComfyUI: run `make test`, or set COMFYUI_DIR")
    return host.COMFYUI


@pytest.fixture(scope="session")
def comfy_modules(comfy_source):
    """Makes `comfy` importable in the test process, on the CPU."""
    sys.path.insert(0, str(comfy_source))
    from comfy.cli_args import args

    args.cpu = True


@pytest.fixture(scope="session")
def comfy(comfy_source, models, tmp_path_factory):
    """One server for all tests, with the nodes of `tests/comfy_nodes` loaded too.

    Tests may add files under its `input` and `models` folders.
    """
    base = tmp_path_factory.mktemp("comfy")
    host.prepare_base(base, models)
    for module in (Path(__file__).parent / "comfy_nodes").glob("*.py"):
        host.link(base / "custom_nodes" / module.name, module)
    with host.Server(base, "--cache-classic") as server:
        yield server


@pytest.fixture(scope="session")
def editor():
    """`with editor(url) as page` opens a server's editor."""
    from avatartex.tools import browser

    if not browser.CHROMIUM:
        pytest.skip("needs Chromium on the PATH, or in CHROMIUM")
    return browser.editor


@pytest.fixture(scope="module")
def page(editor, comfy):
    with editor(comfy.url) as opened:
        yield opened
