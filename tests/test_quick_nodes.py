"""The quick nodes and their workflows, in a real ComfyUI over HTTP."""

import io
import time

import numpy as np
import pytest
from PIL import Image

import avatartex
from avatartex import AvatarTexError
from avatartex.core.formats.pictures import encode_png
from avatartex.core.headless.client import output_files
from avatartex.core.headless.workflow import find_input, load_workflow, nodes_of, upstream, with_input
from avatartex.core.models import PACK
from avatartex.tests.heads import check_portrait_head, pixels, saved_files, skin_of


def small(name):
    workflow = load_workflow(name)
    nodes_of(workflow, "AvatarTexUVProject")[0]["size"] = 128
    return workflow


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


def shown(comfy, workflow, source, mask=False):
    """The pictures on an IMAGE or MASK output."""
    extra = {"as image": node("MaskToImage", mask=source)} if mask else {}
    extra["look"] = node("PreviewImage", images=["as image", 0] if mask else source)
    outputs = comfy.run(upstream(workflow | extra, "look"))
    return [pixels(comfy.download(file)) for file in output_files({"look": outputs["look"]})]


def test_every_node_explains_itself(comfy):
    nodes = {name: info for name, info in comfy.get("/object_info").items() if name.startswith("AvatarTex")}
    assert {f"{name}.md" for name in nodes} == {page.name for page in (PACK / "web" / "docs").iterdir()}
    for name, info in nodes.items():
        assert info["category"] == "AvatarTex" and info["description"]
        for label, (_, spec) in (info["input"]["required"] | info["input"].get("optional", {})).items():
            assert spec.get("tooltip"), f"{name}.{label}"


def test_quick_gives_a_textured_head_and_a_late_change_reruns_nothing_before_it(comfy):
    workflow = load_workflow("quick")
    check_portrait_head(saved_files(comfy, comfy.run(workflow))["head.glb"], 1024)
    save = find_input(workflow, "Save Head.mesh")
    comfy.wait(job := comfy.submit(with_input(workflow, save, "light")))
    events = dict(comfy.get(f"/history/{job}")[job]["status"]["messages"])
    assert set(events["execution_cached"]["nodes"]) == upstream(workflow, save[0]).keys() - {save[0]}


def test_nodes_and_python_make_the_same_head_of_a_cutout(comfy, models, portrait):
    picture = Image.open(portrait).convert("RGBA")
    picture.paste((0, 255, 0, 0), (0, 0, 60, 400))
    workflow = with_input(small("quick"), ("1", "image"), comfy.upload(encode_png(picture)))
    ours = saved_files(comfy, comfy.run(workflow))
    theirs = avatartex.reconstruct(picture, size=128, models=models, device="cpu").files()
    assert np.abs(skin_of(ours["head.glb"]).vertices - skin_of(theirs["head.glb"]).vertices).max() < 3e-4
    assert np.abs(pixels(ours["texture.png"]) - pixels(theirs["texture.png"])).mean() < 2


def test_masks_cover_the_whole_picture(comfy):
    skin, hair, person = (
        shown(comfy, small("quick"), ["2", n], mask=True)[0][..., 0] > 127 for n in (1, 2, 3)
    )
    assert skin.shape == (400, 400)
    cheek, crown, houses = (215, 180), (80, 205), (25, 40)
    assert [[bool(mask[at]) for at in (cheek, crown, houses)] for mask in (skin, hair, person)] == [
        [True, False, False],
        [False, True, False],
        [True, True, False],
    ]


def test_the_users_own_mask_wins(comfy):
    workflow = small("quick") | {"found": node("AvatarTexFindFace", image=["1", 0], face=0)}
    workflow["swapped"] = node("AvatarTexFindFace", image=["1", 0], face=0, hair=["found", 1])
    skin, hair = (shown(comfy, workflow, source, mask=True)[0] for source in (["found", 1], ["swapped", 2]))
    assert np.abs(skin - hair).mean() < 3 < skin.mean()


def test_exclude_of_any_size_hides_its_part_of_the_picture(comfy):
    half = Image.new("L", (50, 50))
    half.paste(255, (0, 0, 26, 50))
    workflow = small("quick")
    (before,) = shown(comfy, workflow, ["4", 1], mask=True)
    workflow["mask"] = node("LoadImageMask", image=comfy.upload(encode_png(half)), channel="red")
    (after,) = shown(comfy, with_input(workflow, ("4", "exclude"), ["mask", 0]), ["4", 1], mask=True)
    assert before[:, :58].max() > 200 and after[:, :58].max() == 0
    assert np.abs(after - before)[:, 72:].mean() < 1


def test_multi_photo_sees_each_side_in_its_own_picture(comfy):
    workflow = small("multi_photo")
    check_portrait_head(saved_files(comfy, comfy.run(workflow))["head.glb"], 128)
    seen = shown(comfy, workflow, [find_input(workflow, "UV Project.size")[0], 1], mask=True)
    front, left, right = (view[:, 64:].sum() / view.sum() for view in seen)
    assert left > front + 0.1 > right + 0.2


def test_a_batch_is_several_views(comfy):
    workflow = small("quick") | {"batch": node("RepeatImageBatch", image=["1", 0], amount=2)}
    workflow = with_input(workflow, ("2", "image"), ["batch", 0])
    assert len(shown(comfy, workflow, ["5", 0])) == 2
    assert len(shown(comfy, workflow, ["7", 0])) == 1
    with pytest.raises(AvatarTexError, match="at most 16"):
        comfy.run(with_input(workflow, ("batch", "amount"), 17))


def test_host_landmarks_choose_the_face(comfy, portrait):
    pair = Image.new("RGB", (700, 400), "grey")
    pair.paste(Image.open(portrait))
    pair.paste(Image.open(portrait).resize((300, 300)), (400, 0))
    workflow = with_input(small("quick"), ("1", "image"), comfy.upload(encode_png(pair)))

    def nose(workflow):
        return comfy.run(upstream(workflow, "2"))["2"]["avatartex_pins"][0]["points"]["nose_tip"]

    largest, second = nose(workflow), nose(with_input(workflow, ("2", "face"), 1))
    assert largest[0] < 400 < second[0]
    workflow["second"] = node("AvatarTexFindFace", image=["1", 0], face=1)
    workflow["host"] = node("HalfSizeLandmarks", face=["second", 0])
    assert nose(with_input(workflow, ("2", "landmarks"), ["host", 0])) == pytest.approx(second, abs=3)


def test_errors_name_the_cause_and_the_next_job_works(comfy):
    workflow = small("quick")
    blank = io.BytesIO()
    Image.new("RGB", (96, 64), "grey").save(blank, "PNG")
    blank = comfy.upload(blank.getvalue())
    with pytest.raises(AvatarTexError, match=r"FindFace.*No face"):
        comfy.run(with_input(workflow, ("1", "image"), blank))
    with pytest.raises(AvatarTexError, match="must be square"):
        comfy.run(
            with_input(workflow | {"blank": node("LoadImage", image=blank)}, ("7", "base"), ["blank", 0])
        )

    job = comfy.submit(with_input(workflow, ("4", "size"), 4096))
    while not comfy.get("/queue")["queue_running"]:
        time.sleep(0.02)
    time.sleep(0.3)
    comfy.cancel(job)
    with pytest.raises(AvatarTexError, match="cancelled"):
        comfy.wait(job)
    check_portrait_head(saved_files(comfy, comfy.run(workflow))["head.glb"], 128)


def with_odd(kind, address, source):
    """`quick` up to Save Head, with the picture from `source` spoiled, or else a mask, fed to `address`."""
    workflow = small("quick")
    where = find_input(workflow, address) if "exclude" not in address else ("4", "exclude")
    workflow["odd"] = node("Odd", image=source or ["1", 0], kind=kind)
    return upstream(with_input(workflow, where, ["odd", 0 if source else 1]), "8")


@pytest.mark.parametrize(
    ("kind", "address", "source"),
    [
        ("half", "Save Head.texture", ["7", 0]),
        ("grey", "Save Head.texture", ["7", 0]),
        ("alpha", "Poisson Fuse.base", ["6", 0]),
        ("half", "TexHub Inpaint.confidence", None),
        ("grey", "TexHub Inpaint.confidence", None),
        ("half", "UV Project.exclude", None),
    ],
)
def test_what_other_packs_make_is_taken(comfy, kind, address, source):
    assert "head.glb" in saved_files(comfy, comfy.run(with_odd(kind, address, source)))


@pytest.mark.parametrize(
    ("kind", "address", "source", "cause"),
    [
        ("nan", "UV Project.exclude", None, "NaN"),
        ("nan", "Delight.texture", ["4", 0], "NaN"),
        ("nan", "Save Head.texture", ["7", 0], "NaN"),
        ("empty", "Find Face.image", ["1", 0], "no pictures"),
        ("empty", "Poisson Fuse.base", ["6", 0], "no pictures"),
    ],
)
def test_what_other_packs_spoil_is_refused(comfy, kind, address, source, cause):
    with pytest.raises(AvatarTexError, match=cause):
        comfy.run(with_odd(kind, address, source))
