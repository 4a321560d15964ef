"""The files that a config adds to its reports: the logo, and the custom templates with their images and fonts."""

import base64
import io
from contextlib import suppress
from pathlib import Path
lazy from xml.etree import ElementTree

lazy from fontTools.ttLib import TTFont
lazy from PIL import Image, ImageCms

from rocreport.config import Config
from rocreport.errors import ConfigError
from rocreport.resources import get_resource_directory

IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".svg": "image/svg+xml"}
FONT_TYPES = {".ttf": "font/ttf", ".otf": "font/otf", ".woff": "font/woff", ".woff2": "font/woff2"}
MEDIA_TYPES = IMAGE_TYPES | FONT_TYPES
MAX_LOGO_BYTES = 500_000


def encode_data_uri(path: Path) -> str:
    """Return the image or font at `path` as a `data:` URL. A CMYK image is converted to sRGB, as PDF/A requires."""
    media_type, content = MEDIA_TYPES[path.suffix.lower()], path.read_bytes()
    if media_type in ("image/png", "image/jpeg"):
        with Image.open(path) as image:
            if image.mode == "CMYK":
                media_type, content = "image/jpeg", _convert_to_srgb_jpeg(image)
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _convert_to_srgb_jpeg(image: Image.Image) -> bytes:
    """Convert a CMYK `image` through its ICC profile, if it has one."""
    converted = None
    if profile := image.info.get("icc_profile"):
        srgb = ImageCms.createProfile("sRGB")
        with suppress(ImageCms.PyCMSError):
            converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    buffer = io.BytesIO()
    (converted or image.convert("RGB")).save(buffer, "JPEG", quality=95, subsampling=0, exif=image.getexif())
    return buffer.getvalue()


def find_decoding_error(path: Path) -> str | None:
    """Return the end of an error message if the image or font at `path` cannot be decoded, else None."""
    suffix = path.suffix.lower()
    if suffix in FONT_TYPES:
        try:
            with TTFont(path) as font:
                font.ensureDecompiled(recurse=False)
        except Exception:  # fontTools raises many unrelated types on a damaged table.
            return "cannot be read as a font. Save it again as TTF, OTF, WOFF or WOFF2."
        return None
    try:
        if suffix == ".svg":
            ElementTree.parse(path)
        else:
            with Image.open(path) as image:
                image.load()
    except OSError, SyntaxError, Image.DecompressionBombError:
        return "cannot be read as an image. Save it again as PNG, JPEG or SVG."
    return None


def resolve_logo(config: Config) -> Path | None:
    """Return the path of `report.logo`, or None if it is not set. Raises `ConfigError` if it is not a valid image."""
    if config.report.logo is None:
        return None
    path = config.directory / config.report.logo
    if error := _find_logo_error(path):
        raise ConfigError(f"{config.locate_key('report', 'logo')}: `{config.report.logo}` {error}")
    return path


def _find_logo_error(path: Path) -> str | None:
    if not path.is_file():
        return "does not exist. The path is relative to the config."
    if path.suffix.lower() not in IMAGE_TYPES:
        return "is not a PNG, JPEG or SVG file."
    if (size := path.stat().st_size) > MAX_LOGO_BYTES:
        return f"has {size:,} bytes, and every report embeds it. Use a file of at most {MAX_LOGO_BYTES:,} bytes."
    return find_decoding_error(path)


def resolve_template_directory(config: Config) -> Path | None:
    """Return the directory of `report.templates`, or None if it is not set.

    Raises `ConfigError` if the directory does not exist or overrides no built-in template.
    """
    if config.report.templates is None:
        return None
    directory = config.directory / config.report.templates
    error_prefix = f"{config.locate_key('report', 'templates')}: `{config.report.templates}`"
    if not directory.is_dir():
        raise ConfigError(f"{error_prefix} is not a directory. The path is relative to the config.")
    if not any((directory / builtin.name).is_file() for builtin in get_resource_directory("templates").iterdir()):
        raise ConfigError(f"{error_prefix} overrides no built-in template. Add a `report.html` or a `style.css`.")
    return directory


def list_report_dependencies(config: Config) -> list[Path]:
    """Return the template files and the logo. Directories are included, so that make detects an added file."""
    directories = filter(None, [get_resource_directory("templates"), resolve_template_directory(config)])
    paths = [path for directory in directories for path in (directory, *sorted(directory.rglob("*")))]
    return [*paths, *filter(None, [resolve_logo(config)])]
