"""From nothing to trained models with the shipped workflows, in a real ComfyUI on a tiny random FLUX.

Only text encoding, model names, sizes and step counts are replaced.
"""

import json

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from avatartex import AvatarTexError
from avatartex.cli.main import main
from avatartex.core.formats.stylegan import save_stylegan
from avatartex.core.headless.client import output_files
from avatartex.core.headless.workflow import find_input, load_workflow, nodes_of, upstream, with_input
from avatartex.core.texhub.dataset import TextureSet, record_in
from avatartex.core.texhub.prompts import parse_words
from avatartex.tests import tiny_flux
from avatartex.tests.heads import pixels, skin_of
from avatartex.tests.tiny_networks import tiny_stylegan, write_tiny_vae, write_tiny_vgg


def avatartex(*arguments):
    assert main(list(map(str, arguments))) == 0


def changed(workflow, changes):
    for address, value in changes.items():
        workflow = with_input(workflow, find_input(workflow, address), value)
    return workflow


def tiny(name, changes):
    workflow = load_workflow(name)
    encoders = find_input(workflow, "DualCLIPLoader.type")[0]
    widths = {"context": tiny_flux.CONTEXT, "pooled": tiny_flux.POOLED}
    workflow = tiny_flux.with_tiny_flux(workflow) | {encoders: {"class_type": "TinyClip", "inputs": widths}}
    return changed(workflow, changes)


def as_file(workflow, folder):
    (folder / "workflow.json").write_text(json.dumps(workflow))
    return folder / "workflow.json"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("loop")


@pytest.fixture(scope="module")
def seeds(comfy, models, portrait, folder):
    save_stylegan(tiny_stylegan(), folder / "given.safetensors")
    Image.effect_mandelbrot((80, 80), (-2, -1, 1, 1), 50).save(folder / "ready.v2.jpg")
    (folder / "ready.v2.txt").write_text("a texture map of a fractal\r\n", encoding="utf-8-sig")
    sources = ["--portraits", portrait, "--textures", folder, "--stylegan", folder / "given.safetensors"]
    options = ["--count", 2, "--size", 64, "--style", "Manga", "--models", models]
    avatartex("texhub", "seed", *sources, *options, "-o", comfy.input / "texhub_seed")
    return comfy.input / "texhub_seed"


@pytest.fixture(scope="module")
def training(comfy, comfy_modules, seeds, folder):
    tiny_flux.write_tiny_flux(comfy.models)
    workflow = tiny(
        "texhub_train_lora", {"TexHub LoRA Chunk.total_steps": 9, "TexHub LoRA Chunk.chunk_steps": 4}
    )
    comfy.run(workflow)  # one chunk from the editor, and the rest from the command line
    assert not (comfy.output / "loras" / "texhub_lora.safetensors").exists()
    avatartex("texhub", "lora", "--server", comfy.url, "--workflow", as_file(workflow, folder))
    return workflow


@pytest.fixture(scope="module")
def generating(training):
    sizes = {"Size.width": 64, "Size.height": 64, "TexHub Guide.size": 64, "Render Head.size": 64}
    return tiny(
        "texhub_generate", sizes | {"Sampler.steps": 2, "TexHub LoRA.lora_name": "texhub_lora.safetensors"}
    )


@pytest.fixture(scope="module")
def generated(comfy, generating, folder):
    command = ["texhub", "generate", "--server", comfy.url, "--workflow", as_file(generating, folder)]
    avatartex(*command, "--count", 2, "-o", folder / "set")
    jobs = len(comfy.get("/history"))
    avatartex(*command, "--count", 5, "-o", folder / "set")
    assert len(comfy.get("/history")) == jobs + 3
    return TextureSet(folder / "set")


def test_the_workflows_hold_the_papers_settings():
    workflow = load_workflow("texhub_generate")
    assert nodes_of(workflow, "LoraLoaderModelOnly")[0]["strength_model"] == 0.8
    assert nodes_of(workflow, "ControlNetApplyAdvanced")[0]["strength"] == 0.5
    assert nodes_of(workflow, "KSampler")[0]["sampler_name"] == "euler"
    assert nodes_of(workflow, "EmptySD3LatentImage")[0]["width"] == 1024
    assert nodes_of(load_workflow("texhub_train_lora"), "AvatarTexTexHubLoRAChunk")[0]["total_steps"] == 5280


def test_every_seed_has_a_caption(seeds):
    captions = sorted(path.with_suffix(".txt").read_text() for path in seeds.glob("*.png"))
    plain = "a texture map of human face, in Manga style, with natural skin"
    assert captions == ["a texture map of a fractal", plain, plain, plain]
    assert {Image.open(path).size for path in seeds.glob("*.png")} == {(64, 64)}


def test_each_chunk_carries_on_from_all_the_weights_of_the_last(comfy, training):
    run = comfy.output / "loras" / "texhub_lora"
    assert sorted(path.name for path in run.iterdir()) == [f"after_{n}_steps_.safetensors" for n in (4, 8, 9)]
    before, after = load_file(run / "after_8_steps_.safetensors"), load_file(run.with_suffix(".safetensors"))
    rate = nodes_of(training, "TrainLoraNode")[0]["learning_rate"]
    for kind in ("lora_up.weight", ".diff", ".diff_b", ".alpha"):
        steps = torch.cat([(after[key] - before[key]).flatten() for key in after if key.endswith(kind)])
        assert 0 < steps.abs().max() < 1.1 * rate, kind  # Adam's first step
    assert max(after[key].abs().max() for key in after if key.endswith(".diff_b")) > 3 * rate

    written = run.with_suffix(".safetensors").stat().st_mtime_ns
    assert "9 of 9 steps. Finished." in str(comfy.run(training))
    assert run.with_suffix(".safetensors").stat().st_mtime_ns == written


def test_items_come_back_with_their_prompt_and_the_reason(generated):
    assert not generated.kept  # random weights paint no face
    for number, record in enumerate(generated.rejected.values()):
        item = parse_words().item(0, number)
        assert (record["prompt"], record["noise_seed"]) == (item.prompt, item.noise_seed)
        assert record["rejected"].startswith(("misaligned", "blank"))
        assert '"strength_model": 0.8' in record["settings"]
    assert len(generated.rejected) == 5


def test_the_editor_makes_the_same_item_and_the_lora_matters(comfy, generating, generated):
    outputs = comfy.run(changed(generating, {"TexHub Prompt.item": 3}))
    texture, on_a_head = sorted(output_files(outputs), key=lambda file: file.type)
    record = generated.get("s0_000003")
    assert record_in(Image.open(comfy.output / texture.subfolder / texture.filename)) == record
    assert pixels(comfy.download(on_a_head)).std() > 1

    save = find_input(generating, "TexHub Save.folder")
    plain = changed(upstream(generating, save[0]), {"TexHub Prompt.item": 3, "TexHub LoRA.strength_model": 0})
    (other,) = output_files(comfy.run(plain))
    assert (pixels(comfy.download(other)) != pixels(generated.path(record).read_bytes())).any()
    with pytest.raises(AvatarTexError, match="leads outside"):
        comfy.run(with_input(plain, save, "../input/set"))


def test_both_trainers_read_the_set_and_a_head_is_made_with_them(generated, models, portrait, folder):
    write_tiny_vae(folder / "vae.safetensors")
    write_tiny_vgg(folder / "vgg.safetensors")
    small = [generated.folder / "__rejected", "--preset", "small", "--steps", 2, "--models", models]
    narrow = ["size=64", "batch=4", "micro_batch=4", "channel_base=256", "channel_max=16"]
    avatartex("train", "stylegan", *small, "-o", folder / "gan", "--set", *narrow)
    narrow = ["size=64", "batch=2", "micro_batch=2", "widths=[32]", "attention=[false]"]
    sources = ["--vae", folder / "vae.safetensors", "--portraits", portrait]
    avatartex("train", "inpainter", *small, *sources, "-o", folder / "unet", "--set", *narrow)

    trained = ["--stylegan", folder / "gan" / "stylegan.safetensors", "--vgg", folder / "vgg.safetensors"]
    trained += ["--inpainter", folder / "unet" / "inpainter.safetensors"]
    avatartex("reconstruct", portrait, *trained, "--size", 64, "--models", models, "-o", folder)
    assert "StyleGAN W-Optimize" in json.loads((folder / portrait.stem / "report.json").read_text())["stages"]
    assert len(skin_of((folder / portrait.stem / "head.glb").read_bytes()).faces) > 20_000
