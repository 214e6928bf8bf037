"""Each node's time in a real ComfyUI, from the events that the editor gets."""

import asyncio
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import aiohttp

from ..core.headless.client import output_files
from ..core.headless.workflow import Workflow, find_input, load_workflow, with_input
from ..core.models import PACK, manifest, preset_models
from ..tools.comfy import COMFYUI, MODELS, Server, prepare_base
from .measure import CASES, LARGE, USUAL, Figures, Setting, medians, python, show

_LARGE_PRESETS = ("best", "paper")  # their workflows are timed too, if their models are installed
_START = """
import asyncio, logging, sys, time
logging.disable()
sys.path.insert(0, sys.argv[1])
from comfy.cli_args import args
args.cpu = True
import utils.install_util, nodes, server
asyncio.run(nodes.init_extra_nodes(init_custom_nodes=False, init_api_nodes=False))
started = time.perf_counter()
assert asyncio.run(nodes.load_custom_node(sys.argv[2]))
print(time.perf_counter() - started)
"""


def time_nodes(setting: Setting) -> Figures:
    starts = [float(python("-c", _START, COMFYUI, PACK).output.split()[-1]) for _ in range(2)]
    start = starts[-1]  # the first may have compiled the pack
    prepare_base(setting.folder)
    columns: dict[str, Figures] = {}
    with Server(setting.folder, "--cache-none", cpu=setting.device == "cpu") as server:
        known = server.get("/object_info")

        def warm(workflow: Workflow, runs: int) -> Figures:
            return medians([asyncio.run(_node_times(server, workflow, known)) for _ in range(runs + 1)][1:])

        for case in (USUAL, LARGE):
            side, size = CASES[case]
            picture = server.upload(setting.portraits(side)[0].read_bytes(), ".jpg")
            quick = _changed(load_workflow("quick"), picture, size)
            columns[case] = warm(_with_small_nodes(quick, size, server, known), setting.runs_of(case))
            for name in _LARGE_PRESETS if case == USUAL else ():
                if all(manifest()[model].installed(MODELS) for model in preset_models(name)):
                    columns[name] = warm(_changed(load_workflow(name), picture, size), 1)
    show("ComfyUI, warm, seconds", columns)
    ours = {node["display_name"] for name, node in known.items() if name.startswith("AvatarTex")}
    print("\nNot timed, as they need large models:", ", ".join(sorted(ours.difference(*columns.values()))))
    return {"start": start}


def _changed(workflow: Workflow, picture: str, size: int) -> Workflow:
    for address, value in (("LoadImage.image", picture), ("AvatarTexUVProject.size", size)):
        workflow = with_input(workflow, find_input(workflow, address), value)
    return workflow


def _with_small_nodes(quick: Workflow, size: int, server: Server, known: dict[str, Any]) -> Workflow:
    """`quick`, and on its results every other node that needs no large model."""
    small = with_input(quick, find_input(quick, "UV Project.size"), 512)
    glb = next(file for file in output_files(server.run(small)) if file.filename == "head.glb")
    (server.input / "3d").mkdir(exist_ok=True)
    (server.input / "3d" / "head.glb").write_bytes(server.download(glb))
    saving = quick[find_input(quick, "Save Head.head")[0]]["inputs"]
    head, texture = saving["head"], saving["texture"]
    added: dict[str, dict[str, Any]] = {
        "RenderHead": {"head": head, "texture": texture, "size": size // 16 * 8},
        "LoadMesh": {"file": str(Path("3d", "head.glb"))},
        "LoadTemplate": {},
        "NICPFit": {"mesh": ["LoadMesh", 0], "template": ["LoadTemplate", 0]},
        "TransferTexture": {"texture": texture, "size": size, "target": ["LoadTemplate", 0]},
        "TexHubPrompt": {},
        "TexHubGuide": {"size": size},
        "TexHubSave": {"texture": texture, "item": ["TexHubPrompt", 2], "hand_over": "benchmark"},
    }
    workflow = dict(quick)
    for name, inputs in added.items():
        required = known[f"AvatarTex{name}"]["input"]["required"]
        defaults = {
            key: spec.get("default", spec.get("options", [None])[0]) for key, (_, spec) in required.items()
        }
        workflow[name] = {"class_type": f"AvatarTex{name}", "inputs": defaults | inputs}
    # The host runs only what leads to an output.
    for name, slot in (("RenderHead", 0), ("NICPFit", 1), ("TransferTexture", 0), ("TexHubGuide", 0)):
        workflow[f"{name} size"] = {"class_type": "GetImageSize", "inputs": {"image": [name, slot]}}
        workflow[f"{name} shown"] = {"class_type": "PreviewAny", "inputs": {"source": [f"{name} size", 0]}}
    return workflow


async def _node_times(server: Server, workflow: Workflow, known: dict[str, Any]) -> Figures:
    seconds: Figures = defaultdict(float)
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{server.url}/ws?clientId={server.id}") as events,
    ):
        last = time.perf_counter()
        job, running = server.submit(workflow), "ComfyUI's own"
        async for message in events:
            event = message.json() if message.type == aiohttp.WSMsgType.TEXT else {}
            if event.get("type") == "executing" and event["data"].get("prompt_id") == job:
                seconds[running] += time.perf_counter() - last
                last = time.perf_counter()
                if event["data"]["node"] is None:
                    break
                kind = workflow[event["data"]["node"]]["class_type"]
                running = known[kind]["display_name"] if kind.startswith("AvatarTex") else "ComfyUI's own"
    server.wait(job)
    return seconds
