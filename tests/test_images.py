"""Every ordinary way to save a picture gives the same pixels, and no metadata comes along."""

import struct
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from avatartex import AvatarTexError
from avatartex.core.formats.images import load_cutout, load_image, load_mask, save_image
from avatartex.core.formats.pictures import encode_png, list_images, open_picture

ORIENTATION, MAKE = 0x0112, 0x010F
Y, X = np.mgrid[:48, :64]
PIXELS = np.stack([40 + X * 3, 60 + Y * 3, 200 - X - Y], -1).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)


def error(image, expected=PIXELS):
    assert image.shape[:2] == expected.shape[:2]
    return np.abs(image.numpy() * 255 - expected).mean()


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("progressive.jpg", "RGB", {"progressive": True, "quality": 95}),
        ("print.jpg", "CMYK", {"quality": 95}),
        ("print.tif", "CMYK", {"compression": "tiff_lzw"}),
        ("palette.png", "P", {}),
        ("opaque.png", "RGBA", {}),
        ("a.webp", "RGB", {"quality": 95}),
        ("a.avif", "RGB", {"quality": 95}),
        ("顔 写真.PNG", "RGB", {}),
        ("misnamed.jpg", "RGB", {"format": "PNG"}),
        ("bad profile.png", "RGB", {"icc_profile": b"not a profile"}),
    ],
)
def test_forms_give_the_same_pixels(tmp_path, name, mode, options):
    (PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)).save(tmp_path / name, **options)
    image, opacity = load_cutout(tmp_path / name)
    assert error(image) < 3
    assert opacity is None
    assert list_images(tmp_path) == [tmp_path / name]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_turns_the_picture_and_goes_no_further(tmp_path, suffix):
    exif = Image.Exif()
    exif.update({ORIENTATION: 6, MAKE: "SecretCamera"})
    path = tmp_path / f"turned{suffix}"
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    assert b"SecretCamera" in path.read_bytes()
    assert error(load_image(path)) < 3
    save_image(load_image(path), tmp_path / "out.jpg")
    assert b"SecretCamera" not in (tmp_path / "out.jpg").read_bytes() + encode_png(open_picture(path))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 1), (np.uint16, 257)])
def test_grey_in_8_and_16_bits(tmp_path, suffix, dtype, scale):
    Image.fromarray(PIXELS[..., 0].astype(dtype) * scale).save(tmp_path / f"grey{suffix}")
    assert error(load_image(tmp_path / f"grey{suffix}"), PIXELS[..., :1]) < 0.01


def test_colour_profile_is_applied(tmp_path):
    # sRGB with its red and blue primaries exchanged: the same colours need exchanged channels.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    Image.fromarray(PIXELS[..., ::-1]).save(tmp_path / "a.png", icc_profile=profile)
    assert error(load_image(tmp_path / "a.png")) < 1


def test_what_lies_under_a_cutout_is_gone(tmp_path):
    Image.fromarray(np.dstack([PIXELS, (X < 32).astype(np.uint8) * 255])).save(tmp_path / "a.png")
    image, opacity = load_cutout(tmp_path / "a.png")
    assert error(image[:, :32], PIXELS[:, :32]) < 0.01
    assert image[:, 32:].min() == 1
    assert torch.equal(opacity, torch.from_numpy(X < 32).float())
    assert torch.equal(load_mask(tmp_path / "a.png"), opacity)


def test_heic_works_or_names_its_extra(tmp_path, monkeypatch):
    import pillow_heif

    pillow_heif.from_pillow(PICTURE).save(tmp_path / "a.HEIC", quality=95)
    assert error(load_image(tmp_path / "a.HEIC")) < 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(AvatarTexError, match="pillow-heif"):
        load_image(tmp_path / "a.HEIC")


def test_avif_on_an_older_pillow_says_so(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(tmp_path / "a.avif")
    Image.init()
    monkeypatch.delitem(Image.OPEN, "AVIF")
    with pytest.raises(AvatarTexError, match="Update Pillow"):
        load_image(tmp_path / "a.avif")


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    data = bytearray(encode_png(PICTURE))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(AvatarTexError, match="120 megapixels"):
        load_image(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".tif"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.7])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    PICTURE.save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(AvatarTexError, match=path.name):
        load_image(path)


def test_pictures_in_memory():
    for source in (PICTURE, PIXELS, PIXELS / 255, torch.from_numpy(PIXELS), np.asarray(PICTURE)):
        assert error(load_image(source)) < 0.01
    for source in (PIXELS.astype(float), np.full((4, 4, 3), np.nan), torch.zeros(3, 48, 64)):
        with pytest.raises(AvatarTexError, match="picture"):
            load_image(source)
