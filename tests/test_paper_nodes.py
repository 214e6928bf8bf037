"""The `paper` and `best` workflows and presets, in a real ComfyUI on tiny random networks."""

import asyncio
import json

import numpy as np
import pytest
import torch
from aiohttp import ClientSession, WSMsgType

import avatartex
from avatartex import AvatarTexError
from avatartex.core.formats.images import png_bytes
from avatartex.core.formats.inpainter import save_inpainter
from avatartex.core.formats.stylegan import save_stylegan
from avatartex.core.headless.client import output_files
from avatartex.core.headless.workflow import load_workflow, nodes_of, upstream
from avatartex.tests.heads import pixels, saved_files, skin_of
from avatartex.tests.tiny_flux import with_tiny_flux, write_tiny_flux
from avatartex.tests.tiny_networks import tiny_inpainter, tiny_stylegan, write_tiny_vgg
from avatartex.tests.tiny_unique3d import write_tiny_unique3d

SIZE = 64
REFINE, OPTIMIZE, INPAINT = (
    "AvatarTexFLUXSDEditRefine",
    "AvatarTexStyleGANWOptimize",
    "AvatarTexTexHubInpaint",
)


@pytest.fixture(scope="module")
def server(comfy, comfy_modules):
    write_tiny_flux(comfy.models)
    folder = comfy.models / "avatartex"
    write_tiny_unique3d(folder / "unique3d")
    for seed in (0, 1):
        save_stylegan(tiny_stylegan(seed), folder / f"tiny_stylegan_{seed}.safetensors")
        save_inpainter(tiny_inpainter(seed), folder / f"tiny_inpainter_{seed}.safetensors")
        write_tiny_vgg(folder / f"tiny_vgg_{seed}.safetensors", seed)
    save_stylegan(tiny_stylegan(layout="other"), folder / "other_layout.safetensors")
    return comfy


def changed(workflow, class_type, **inputs):
    """A copy with new inputs on the nodes of that type. None disconnects."""
    workflow = json.loads(json.dumps(workflow))
    for node in nodes_of(workflow, class_type):
        node.update(inputs)
        for name in [name for name in inputs if inputs[name] is None]:
            del node[name]
    return workflow


def key_of(workflow, class_type):
    return next(key for key, node in workflow.items() if node["class_type"] == class_type)


def tiny(name):
    """The shipped workflow with other models, sizes and step counts."""
    workflow = with_tiny_flux(load_workflow(name))
    for class_type, inputs in {
        "AvatarTexLoadStyleGAN": {"file": "tiny_stylegan_0.safetensors"},
        "AvatarTexLoadInpainter": {"file": "tiny_inpainter_0.safetensors"},
        "AvatarTexLoadVGG": {"file": "tiny_vgg_0.safetensors"},
        "AvatarTexUVProject": {"size": SIZE},
        "AvatarTexTexHubGuide": {"size": SIZE},
        INPAINT: {"steps": 2},
        REFINE: {"size": SIZE, "steps": 2},
    }.items():
        workflow = changed(workflow, class_type, **inputs)
    return workflow


def quickly(name):
    """`tiny`, with the shape from Fit Portrait and the fast schedule."""
    workflow = changed(tiny(name), OPTIMIZE, schedule="fast")
    face = [key_of(workflow, "AvatarTexFindFace"), 0]
    workflow[key_of(workflow, "AvatarTexNICPFit")] = {
        "class_type": "AvatarTexFitPortrait",
        "inputs": {"face": face},
    }
    return upstream(workflow, key_of(workflow, "AvatarTexSaveHead"))


def pictures(server, workflow, class_type):
    look = {"look": {"class_type": "PreviewImage", "inputs": {"images": [key_of(workflow, class_type), 0]}}}
    outputs = server.run(upstream(workflow | look, "look"))
    return [pixels(server.download(file)) for file in output_files({"look": outputs["look"]})]


def picture(server, workflow, class_type):
    (only,) = pictures(server, workflow, class_type)
    return only


def differ(first, second):
    return np.abs(first - second).mean()


def test_the_paper_workflow_has_the_papers_settings():
    workflow = load_workflow("paper")
    (refine,), (lora,) = nodes_of(workflow, REFINE), nodes_of(workflow, "LoraLoaderModelOnly")
    assert (refine["strength"], refine["control_strength"], lora["strength_model"]) == (0.3, 0.5, 0.8)
    assert nodes_of(workflow, OPTIMIZE)[0]["schedule"] == "paper" and not nodes_of(
        workflow, "AvatarTexDelight"
    )
    best = load_workflow("best")
    assert nodes_of(best, OPTIMIZE)[0]["projected"] == [key_of(best, "AvatarTexDelight"), 0]
    assert not nodes_of(best, "LoraLoaderModelOnly") and not nodes_of(best, "AvatarTexLoadInpainter")


@pytest.mark.parametrize("name", ["paper", "best"])
def test_the_workflow_runs_from_portrait_to_head(server, name):
    workflow = changed(tiny(name), "AvatarTexUnique3DMesh", steps=1, edge_length=0.08)
    outputs = server.run(workflow)
    skin = skin_of(saved_files(server, outputs)["head.glb"])
    assert skin.visual.material.baseColorTexture.size == (SIZE, SIZE) and 0.1 < skin.extents[0] < 0.4
    previews = {key for key, node in workflow.items() if node["class_type"] == "PreviewImage"}
    assert len(previews) >= 7 and all(outputs[key]["images"] for key in previews)


def test_each_flux_model_and_strength_changes_the_result(server):
    workflow = quickly("paper")
    before, after = (picture(server, workflow, node) for node in (OPTIMIZE, REFINE))

    def refined(class_type=REFINE, **inputs):
        return picture(server, changed(workflow, class_type, **inputs), REFINE)

    assert differ(refined(strength=0), before) == 0
    barely = refined(strength=0.01)  # little but the VAE's own error, which is large for a random one
    assert (
        0
        < differ(refined(strength=0.1), barely)
        < differ(after, barely)
        < differ(refined(strength=1), barely)
    )

    free = refined(control_net=None)
    assert differ(refined(control_strength=0), free) == 0
    assert 0 < differ(after, free) < differ(refined(control_strength=1.5), free)
    assert differ(refined(guide=[key_of(workflow, OPTIMIZE), 0]), after) > 0

    plain = refined(model=[key_of(workflow, "UNETLoader"), 0])
    assert differ(refined("LoraLoaderModelOnly", strength_model=0), plain) == 0
    assert 0 < differ(refined("LoraLoaderModelOnly", strength_model=0.2), plain) < differ(after, plain)
    assert differ(refined(seed=1), after) > 0 and differ(refined("TinyText", text="a statue"), after) > 0
    with pytest.raises(AvatarTexError, match="no guide"):
        refined(guide=None)


def test_the_mask_protects_and_makes_flux_an_inpainter(server):
    workflow, mask = quickly("best"), torch.zeros(SIZE, SIZE, 3)
    mask[:, : SIZE // 2] = 1
    workflow["mask"] = {
        "class_type": "LoadImageMask",
        "inputs": {"image": server.upload(png_bytes(mask)), "channel": "red"},
    }
    before = picture(server, workflow, OPTIMIZE)
    masked, whole = (
        picture(server, changed(workflow, REFINE, strength=1, protect=link), REFINE)
        for link in (["mask", 0], None)
    )
    left, right = np.s_[:, : SIZE // 2], np.s_[:, SIZE // 2 :]
    assert differ(masked[left], before[left]) == 0 < differ(whole[left], before[left])
    assert differ(masked[right], before[right]) > 5
    assert differ(masked[right], whole[right]) > 0  # FLUX saw what was kept


@pytest.mark.parametrize(
    ("loader", "file", "stage"),
    [
        ("AvatarTexLoadInpainter", "tiny_inpainter_1.safetensors", INPAINT),
        ("AvatarTexLoadStyleGAN", "tiny_stylegan_1.safetensors", OPTIMIZE),
        ("AvatarTexLoadVGG", "tiny_vgg_1.safetensors", OPTIMIZE),
    ],
)
def test_each_of_our_models_changes_its_stage(server, loader, file, stage):
    workflow = quickly("paper")
    assert (
        differ(*(picture(server, w, stage) for w in (workflow, changed(workflow, loader, file=file)))) > 0.1
    )


def batched(workflow, class_type, name, other):
    """A copy in which that input also gets the picture `other`, second in a batch."""
    own = workflow[key_of(workflow, class_type)]["inputs"][name]
    batch = {"batch": {"class_type": "ImageBatch", "inputs": {"image1": own, "image2": other}}}
    return changed(workflow | batch, class_type, **{name: ["batch", 0]})


@pytest.mark.parametrize("stage", [OPTIMIZE, REFINE])
def test_a_batch_gives_what_its_textures_give_alone(server, stage):
    workflow = quickly("best")
    other = [key_of(workflow, "AvatarTexUVProject"), 0]
    alone = [picture(server, each, stage) for each in (workflow, changed(workflow, stage, texture=other))]
    assert differ(*alone) > 1
    assert np.array_equal(pictures(server, batched(workflow, stage, "texture", other), stage), alone)


def test_the_mask_keeps_a_part_out_of_the_inversion(server):
    workflow = quickly("paper")
    masked = changed(workflow, OPTIMIZE, mask=[key_of(workflow, "AvatarTexUVProject"), 1])
    assert differ(*(picture(server, each, OPTIMIZE) for each in (workflow, masked))) > 0.1


def test_flux_takes_a_size_between_its_patches(server):
    workflow = quickly("best")
    assert (
        differ(*(picture(server, changed(workflow, REFINE, size=n), REFINE) for n in (SIZE, SIZE + 5))) == 0
    )


@pytest.mark.parametrize(
    ("stage", "slow"),
    [(INPAINT, {"steps": 200}), (OPTIMIZE, {"schedule": "paper"}), (REFINE, {"steps": 200, "size": 512})],
)
def test_a_stage_can_be_cancelled_and_the_next_job_works(server, stage, slow):
    workflow = quickly("paper")
    before, key = picture(server, workflow, stage), key_of(workflow, stage)

    async def cancel_midway():
        async with (
            ClientSession() as session,
            session.ws_connect(f"{server.url}/ws?clientId={server.id}") as events,
        ):
            job = server.submit(changed(workflow, stage, **slow))
            async for event in events:
                said = event.json() if event.type == WSMsgType.TEXT else {}
                if said.get("type") == "progress" and said["data"]["node"] == key:
                    server.cancel(job)
                    return job

    job = asyncio.run(asyncio.wait_for(cancel_midway(), 300))
    with pytest.raises(AvatarTexError, match="cancelled"):
        server.wait(job)
    assert (
        dict(server.get(f"/history/{job}")[job]["status"]["messages"])["execution_interrupted"]["node_id"]
        == key
    )
    picture(server, changed(workflow, stage, seed=7), stage)  # pushes the first result out of the cache
    assert differ(picture(server, workflow, stage), before) == 0


def test_a_missing_or_wrong_model_stops_the_workflow_by_name(server):
    (server.models / "avatartex" / "cut.pkl").write_bytes(b"\x80\x04}")
    for file, reason in [
        ("network-snapshot-010000.pkl", r"(?s)refused the workflow.*github\.com/XZT24"),
        ("cut.pkl", r"cut\.pkl is not a whole"),
        ("other_layout.safetensors", "layout 'other'"),
    ]:
        with pytest.raises(AvatarTexError, match=reason):
            picture(server, changed(quickly("best"), "AvatarTexLoadStyleGAN", file=file), OPTIMIZE)


@pytest.mark.parametrize("preset", ["paper", "best"])
def test_a_preset_makes_what_its_workflow_makes(server, portrait, tmp_path, preset):
    workflow = changed(quickly(preset), INPAINT, steps=None)
    (tmp_path / "flux.json").write_text(json.dumps(workflow))
    files = {"stylegan": "tiny_stylegan_0.safetensors", "vgg": "tiny_vgg_0.safetensors"}
    files |= {"inpainter": "tiny_inpainter_0.safetensors"} if preset == "paper" else {}
    options = {
        "preset": preset,
        "unique3d": False,
        "schedule": "fast",
        "size": SIZE,
        "device": "cpu",
        **files,
    }
    options |= {"server": server.url, "models": server.models / "avatartex"}
    result = avatartex.reconstruct(portrait, refine_workflow=tmp_path / "flux.json", **options)
    assert {"StyleGAN W-Optimize", "FLUX SDEdit Refine"} <= result.report["stages"].keys()
    assert (
        differ(
            pixels(result.files()["texture.png"]),
            pixels(saved_files(server, server.run(workflow))["texture.png"]),
        )
        < 3
    )

    started = []
    with pytest.raises(
        AvatarTexError, match=r"(?s)lacks.*diffusion_models/flux1-dev\.safetensors.*models get flux"
    ):
        avatartex.reconstruct(portrait, progress=lambda *report: started.append(report), **options)
    assert not started
