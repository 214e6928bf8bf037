"""ComfyUI's editor in a headless Chromium that can reach nothing but loopback."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
from playwright.sync_api import Page, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL with no GPU
]
_SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Minimap.Visible": False,
    "Comfy.Notification.ShowVersionUpdates": False,
    "Comfy.VersionCompatibility.DisableWarnings": True,
    "LiteGraph.Canvas.MaximumFps": 4,  # drawing in software would starve the server
}


@contextmanager
def editor(url: str) -> Iterator[Page]:
    """A page on which `window.app` is ready."""
    with requests.Session() as session:
        session.trust_env = False
        session.post(f"{url}/settings", json=_SETTINGS, timeout=60).raise_for_status()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        context = browser.new_context(viewport={"width": 1600, "height": 900}, service_workers="block")
        context.route(lambda address: urlsplit(address).hostname != "127.0.0.1", lambda route: route.abort())
        context.set_default_timeout(300_000)
        page = context.new_page()
        page.goto(url)
        wait_until_ready(page)
        yield page
        browser.close()


def wait_until_ready(page: Page) -> None:
    page.wait_for_function(
        "window.app?.extensionManager?.workflow?.activeWorkflow && window.app.graph", polling=250
    )


def queue(page: Page) -> str:
    """Presses Run, and gives the job's id."""
    with page.expect_response(
        lambda reply: reply.url.endswith("/prompt") and reply.request.method == "POST"
    ) as sent:
        page.get_by_test_id("queue-button").click()
    return sent.value.json()["prompt_id"]
