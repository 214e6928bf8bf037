"""Exported heads, opened by the programs that users open them with."""

import itertools
import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import avatartex
from avatartex.core.asset.assemble import assemble
from avatartex.core.asset.export import asset_files
from avatartex.core.asset.finish import EXPRESSIONS, MESHES, Finish
from avatartex.core.formats.images import load_image
from avatartex.core.models import PACK
from avatartex.tests.made_heads import face_camera, grainy_skin, person, seen_in

HERE = Path(__file__).parent
NODE_MODULES = PACK / ".cache" / "node" / "node_modules"


@pytest.fixture(scope="module", params=["photo", "anime"])
def made(request, models, portrait):
    if request.param == "anime":
        portrait = request.getfixturevalue("data") / "portraits" / "style_anime_flat_blonde.jpg"
    return avatartex.reconstruct(portrait, models=models, size=256)


@pytest.fixture
def check_valid(tmp_path):
    if not (shutil.which("node") and (NODE_MODULES / "gltf-validator").is_dir()):
        pytest.skip("needs Node.js and `npm install --prefix .cache/node gltf-validator`")

    def check(assets):
        paths = [tmp_path / f"{index}.glb" for index in range(len(assets))]
        for path, asset in zip(paths, assets, strict=True):
            path.write_bytes(asset_files(asset, ["glb"])["head.glb"])
        environment = os.environ | {"NODE_PATH": str(NODE_MODULES)}
        reports = json.loads(
            subprocess.check_output(["node", HERE / "validate_gltf.js", *paths], env=environment)
        )
        assert [[m for m in report["messages"] if m["severity"] <= 1] for report in reports] == [[]] * len(
            assets
        )

    return check


def test_the_validator_accepts_every_export_mode(made, check_valid):
    modes = itertools.product(EXPRESSIONS, ("lit", "unlit"), MESHES)
    check_valid([assemble(made.head, made.texture, Finish(*mode)) for mode in modes])


def test_the_validator_accepts_a_bare_template_and_an_orthographic_portrait(check_valid):
    head = person(1)
    template = head.template
    skin = template.parts == 0
    bare = replace(
        template,
        polygons=template.polygons[skin],
        uvs=template.uvs[skin],
        parts=template.parts[skin],
        joints={},
        expressions=template.expressions[:0],
        expression_names=(),
    )
    flat = seen_in(head, face_camera(perspective=False), torch.full((400, 360, 3), 0.5))
    check_valid([assemble(each, grainy_skin(size=100)) for each in (replace(head, template=bare), flat)])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_blender_opens_it_upright_textured_and_at_life_size(made, suffix, tmp_path):
    if not shutil.which("blender"):
        pytest.skip("needs Blender on the PATH")
    for name, content in asset_files(made.asset, [suffix]).items():
        (tmp_path / name).write_bytes(content)
    blender = ["blender", "--background", "--factory-startup", "--threads", "1", "--python-exit-code", "1"]
    script = ["--python", HERE / "blender_import.py", "--", tmp_path / f"head.{suffix}", tmp_path, "200"]
    # Blender takes the first Python on the PATH for its own.
    subprocess.run(
        blender + script,
        check=True,
        env={
            "PATH": str(Path(shutil.which("blender")).parent) + os.pathsep + os.defpath,
            "HOME": str(tmp_path),
        },
    )
    found = json.loads((tmp_path / "found.json").read_text())

    upright = made.asset.vertices[:, [0, 2, 1]] * torch.tensor([1, -1, 1])  # Blender's Z is up
    assert found["low"] + found["high"] == pytest.approx(torch.cat(upright.aminmax(dim=0)).tolist(), abs=1e-4)
    assert 0.24 < found["high"][2] - found["low"][2] < 0.4
    assert found["images"]["texture"] == 256
    assert {"eyes", "mouth"} < found["images"].keys()
    rest = load_image(tmp_path / "rest.png")
    red, _, blue = rest[85:125, 75:115].mean((0, 1))
    assert red > blue + 0.04  # skin, not grey clay
    if suffix == "obj":
        assert found["corners"] == [4]
        return
    assert found["keys"] == dict.fromkeys(made.head.template.expression_names, 0)
    assert len(found["keys"]) == 52
    assert found["bones"] == ["neck", "head", "eye_right", "eye_left"]
    for pose in ("blink", "smile", "jaw"):
        assert ((load_image(tmp_path / f"{pose}.png") - rest).abs().amax(-1) > 0.08).sum() > 5
