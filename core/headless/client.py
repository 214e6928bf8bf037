"""A client for ComfyUI's HTTP API."""

import hashlib
import math
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests

from ..errors import AvatarTexError, SetupError
from ..models import MissingModelError
from .workflow import Workflow

Outputs = dict[str, dict[str, Any]]  # by node id: what the node shows in the editor

_TIMEOUT = (10, 300)  # seconds to connect, and to answer while the server is busy loading a model
_QUEUE_CHECK = 2.0  # seconds between checks that the server still knows the job


class ServerLostError(AvatarTexError):
    """The server is down or forgot the job. The job itself may be sound, so it can be tried again."""


@dataclass(frozen=True)
class OutputFile:
    node: str
    filename: str
    subfolder: str
    type: str  # "output", or "temp" for a preview


class Client:
    def __init__(self, url: str) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.id = uuid.uuid4().hex
        self._last_wait = 0.0
        self._session = requests.Session()
        # A portrait for this machine must not travel through a proxy named in the environment.
        self._session.trust_env = urlsplit(self.url).hostname not in ("127.0.0.1", "localhost", "::1")

    def get(self, route: str) -> Any:
        return self._json("GET", route)

    @cached_property
    def upload_limit(self) -> float:
        """The most bytes that `upload` can send, with room for the form round them."""
        return self.get("/features").get("max_upload_size", math.inf) - 4096

    def upload(self, data: bytes, suffix: str = ".png") -> str:
        """Puts a file in the server's input folder, and gives its name for Load Image.

        It is named after its content, so no two inputs collide and no user's file is replaced.
        """
        name = hashlib.sha256(data).hexdigest()[:24] + suffix
        form = {"subfolder": "avatartex", "overwrite": "true"}
        reply = self._json("POST", "/upload/image", data=form, files={"image": (name, data)})
        return f"{reply['subfolder']}/{reply['name']}"

    def run(self, workflow: Workflow) -> Outputs:
        """Queues `workflow` and waits for it. If the wait is broken off, the job is cancelled."""
        job = self.submit(workflow)
        try:
            return self.wait(job)
        except (KeyboardInterrupt, SystemExit):
            self.cancel(job)
            raise

    def submit(self, workflow: Workflow) -> str:
        reply = self._json("POST", "/prompt", json={"prompt": workflow, "client_id": self.id})
        if reply.get("error") or reply.get("node_errors"):
            if "prompt_id" in reply:  # ComfyUI would run the sound half of the workflow
                self.cancel(reply["prompt_id"])
            raise SetupError(_refusal(reply))
        return reply["prompt_id"]

    def wait(self, job: str) -> Outputs:
        started = checked = time.monotonic()
        queued = True
        while not (entry := self.get(f"/history/{job}").get(job)):
            if not queued:
                raise ServerLostError(f"ComfyUI at {self.url} dropped the job: it was restarted or cleared.")
            now = time.monotonic()
            if now - checked > _QUEUE_CHECK:
                checked = now
                queued = any(item[1] == job for items in self.get("/queue").values() for item in items)
            # Each request slows the server's job, so ask often only near the time that the last one took.
            early = self._last_wait - (now - started)
            time.sleep(min(max(early / 3, -early / 20, (now - started) / 100, 0.01), 1))
        self._last_wait = time.monotonic() - started
        for event, detail in entry["status"]["messages"]:
            if event == "execution_error":
                node = f"{detail['node_type']} (node {detail['node_id']})"
                missing = detail["exception_type"].endswith(MissingModelError.__name__)
                kind = MissingModelError if missing else AvatarTexError
                raise kind(f"{node}: {detail['exception_message'].strip()}")
            if event == "execution_interrupted":
                raise AvatarTexError("The job was cancelled on the server.")
        return entry["outputs"]

    def cancel(self, job: str) -> None:
        """Stops this job, and nobody else's."""
        with suppress(AvatarTexError):
            self._request("POST", "/queue", json={"delete": [job]})
            self._request("POST", "/interrupt", json={"prompt_id": job})

    def download(self, file: OutputFile) -> bytes:
        where = {"filename": file.filename, "subfolder": file.subfolder, "type": file.type}
        return self._request("GET", "/view", params=where).content

    def _json(self, method: str, route: str, **arguments: Any) -> Any:
        try:
            return self._request(method, route, **arguments).json()
        except requests.JSONDecodeError as error:
            raise AvatarTexError(f"{self.url} does not answer like ComfyUI. Check the address.") from error

    def _request(self, method: str, route: str, **arguments: Any) -> requests.Response:
        try:
            reply = self._session.request(method, self.url + route, timeout=_TIMEOUT, **arguments)
        except requests.RequestException as error:
            raise ServerLostError(
                f"No ComfyUI answers at {self.url}. Start it, or check the address."
            ) from error
        if reply.ok or (route == "/prompt" and reply.status_code == 400):
            return reply
        problem = f"{self.url} answered {reply.status_code} {reply.reason} to {route}."
        if reply.status_code == 413:
            raise AvatarTexError(f"{problem} Start ComfyUI with a larger --max-upload-size.")
        kind = ServerLostError if reply.status_code in (502, 503, 504) else AvatarTexError
        raise kind(f"{problem} Check the address and ComfyUI's log.")


def output_files(outputs: Outputs) -> Iterator[OutputFile]:
    """Every file that the nodes named in their results."""
    for node, shown in outputs.items():
        for entries in shown.values():
            for entry in entries if isinstance(entries, list) else []:
                if isinstance(entry, dict) and "filename" in entry:
                    yield OutputFile(
                        node, entry["filename"], entry.get("subfolder", ""), entry.get("type", "output")
                    )


def _refusal(reply: dict[str, Any]) -> str:
    problems = [
        f"{node['class_type']} (node {node_id}): {error['message']}: {error['details']}"
        for node_id, node in (reply.get("node_errors") or {}).items()
        for error in node["errors"]
    ]
    return "ComfyUI refused the workflow. " + ("; ".join(problems) or reply["error"]["message"])
