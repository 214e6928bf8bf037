"""Picture files as upright sRGB Pillow images. Needs no torch, so that `queue` starts at once."""

import io
import warnings
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ..errors import AvatarTexError
from ..limits import MAX_IMAGE_PIXELS

_HEIF_SUFFIXES = {".heic", ".heif"}
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".tga"}
SUFFIXES |= _HEIF_SUFFIXES
# Pillow also knows formats that it hands to outside programs, such as EPS.
_FORMATS = ["PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "TGA"]


def list_images(folder: Path) -> list[Path]:
    """The pictures directly in `folder` by name, less hidden files such as macOS's `._x.jpg`."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()
    )


def open_picture(path: Path, data: bytes | None = None) -> Image.Image:
    """The file's first frame, as `plain_picture` gives it. `data` is its content, if that is at hand."""
    try:
        with warnings.catch_warnings(), path.open("rb") if data is None else io.BytesIO(data) as file:
            warnings.simplefilter("ignore")  # about sizes under our own limit, and odd metadata
            brand = file.read(12)[4:]
            file.seek(0)
            if brand in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1"):
                return plain_picture(_open_heif(file, path))
            Image.init()
            if brand == b"ftypavif" and "AVIF" not in Image.OPEN:
                raise AvatarTexError(f"{path.name} is an AVIF picture. Update Pillow, or save it as JPEG.")
            return plain_picture(Image.open(file, formats=[f for f in _FORMATS if f in Image.OPEN]))
    except AvatarTexError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except UnidentifiedImageError as error:
        raise AvatarTexError(
            f"{path.name} is not a picture that can be read. Save it as PNG or JPEG."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise AvatarTexError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise AvatarTexError(f"{path.name} is damaged ({error}). Copy or export it again.") from error


def plain_picture(picture: Image.Image) -> Image.Image:
    """An upright 8-bit sRGB copy with no metadata: RGB, or RGBA if any of it is transparent."""
    check_size(picture.height, picture.width)
    profile = picture.info.get("icc_profile")
    picture = ImageOps.exif_transpose(picture) or picture
    if picture.mode.startswith("I") or picture.mode == "F":  # Pillow would clip these at 255
        white = 1 if picture.mode == "F" else 65535
        levels = np.nan_to_num(np.asarray(picture, np.float32)) * (255 / white)
        picture = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("L", "LA", "La") else "RGBA")
        alpha = picture.getchannel("A")
    picture = _in_srgb(picture, profile)
    if alpha is not None and alpha.getextrema() != (255, 255):
        picture.putalpha(alpha)
    picture.info = {}
    return picture


def encode_png(picture: Image.Image) -> bytes:
    """On photographs, run-length coding is about as small as a full search, and several times faster."""
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return buffer.getvalue()


def check_size(height: int, width: int) -> None:
    if height * width > MAX_IMAGE_PIXELS:
        raise _too_large()


def _too_large() -> AvatarTexError:
    return AvatarTexError(
        f"The picture has more than {MAX_IMAGE_PIXELS // 10**6} megapixels. Crop it or scale it down."
    )


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}.get(picture.mode, "RGB")
    if picture.mode != mode:
        picture = picture.convert(mode)
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            converted = ImageCms.profileToProfile(
                picture, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            picture = converted or picture
        except (OSError, ImageCms.PyCMSError):
            pass  # viewers also show a picture with a broken or mismatched profile as sRGB
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _open_heif(file: BinaryIO, path: Path) -> Image.Image:
    try:
        import pillow_heif
    except ImportError as error:
        raise AvatarTexError(
            f"{path.name} is a HEIC picture. Install the `heic` extra (pip install pillow-heif), or save it "
            "as JPEG."
        ) from error
    heif = pillow_heif.open_heif(file)
    check_size(*heif.size)
    return heif.to_pillow()
