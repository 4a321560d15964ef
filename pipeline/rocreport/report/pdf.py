"""Converts HTML to PDF/A. Content that WeasyPrint would omit with only a log record raises an error here."""

import gc
import io
import logging
import os
import threading
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import date, datetime, time
from typing import Any

from rocreport.errors import ConfigError, RocreportError
lazy from rocreport.report.signature_fields import add_signature_fields

PANGO_PACKAGES = "libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 fonts-noto-core"
CJK_FONT = "Noto Sans CJK (Debian and Ubuntu: `apt-get install fonts-noto-cjk`)"
EMOJI_FONT = "Noto Color Emoji (Debian and Ubuntu: `apt-get install fonts-noto-color-emoji`)"
OTHER_FONTS = "the Noto fonts (Debian and Ubuntu: `apt-get install fonts-noto-core fonts-noto-extra`)"
_CMYK_OPERATORS = (b"/DeviceCMYK cs", b"/DeviceCMYK CS")
_render_lock = threading.Lock()


def require_pango() -> None:
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints installation advice when the import fails.
            import weasyprint  # noqa: F401
    except OSError as error:
        raise RocreportError(
            "A PDF needs the Pango library, which is not installed. On Debian or Ubuntu run "
            f"`apt-get install {PANGO_PACKAGES}`; on macOS, `brew install pango`. Or use `--format html`."
        ) from error


def render_pdf(
    html: str,
    attachments: Mapping[str, bytes] | None = None,
    attachment_date: date = date(1970, 1, 1),
    signer_roles: Sequence[str] = (),
) -> bytes:
    """Return `html` as tagged PDF/A-3a. The same arguments give the same bytes.

    `attachments` maps file names to the content to embed, with `attachment_date` as their timestamp. Each of
    `signer_roles` gets an empty signature field. Raises if a resource or a glyph is missing, if a color is CMYK, or
    if text overflows the page.
    """

    def finish_pdf(document: Any, pdf: Any) -> None:
        _check_color_spaces(pdf)
        add_signature_fields(document, pdf, signer_roles)

    with _prepare_rendering() as log_records:
        document = build_layout(html)
        embedded_files = _create_attachments(attachments or {}, attachment_date)
        content: bytes = document.write_pdf(pdf_variant="pdf/a-3a", attachments=embedded_files, finisher=finish_pdf)
    if errors := [record.getMessage() for record in log_records if _is_content_missing(record)]:
        raise ConfigError(
            f"The PDF would lack part of the report: {errors[0][:300]}. Rendering fetches no URL: put images and "
            "fonts in the templates directory, and embed them with `asset(name)`."
        )
    _check_glyphs(document)
    _check_overflow(document)
    return content


def build_layout(html: str) -> Any:
    """Return the WeasyPrint `Document` of `html`. It can load `data:` URLs only, so no file and no network."""
    require_pango()
    from weasyprint import HTML, URLFetcher

    source = HTML(string=html, base_url="file:///", url_fetcher=URLFetcher(allowed_protocols={"data"}))
    for image in source.etree_element.iter("img"):
        if not image.get("alt"):  # A tagged PDF needs a text alternative, which a custom template may omit.
            image.set("alt", " ")
    return source.render()


def _create_attachments(files: Mapping[str, bytes], day: date) -> list[Any]:
    """Return WeasyPrint attachments in name order, as a PDF name tree requires. The default date is the clock's."""
    from weasyprint import Attachment

    timestamp = datetime.combine(day, time())
    return [
        Attachment(string=content, name=name, created=timestamp, modified=timestamp, relationship="Data")
        for name, content in sorted(files.items())
    ]


def _is_content_missing(record: logging.LogRecord) -> bool:
    """Return whether `record` reports omitted content. A font that fails to load is logged as a warning only."""
    return record.levelno >= logging.ERROR or str(record.msg).startswith("Font-face")


def _check_color_spaces(pdf: Any) -> None:
    """Raise `ConfigError` if an image or a color in the `pydyf.PDF` is CMYK, which its sRGB output intent forbids."""
    for stream in pdf.objects:
        is_cmyk_image = getattr(stream, "extra", {}).get("ColorSpace") == "/DeviceCMYK"
        if is_cmyk_image or any(operator in getattr(stream, "stream", ()) for operator in _CMYK_OPERATORS):
            raise ConfigError(
                "The logo or a template has a `device-cmyk` color or an inline CMYK image, which PDF/A does not allow "
                "in an sRGB document. Use an RGB color, or embed the image with `asset(name)`, which converts it."
            )


class _RecordingHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


@contextmanager
def _prepare_rendering() -> Iterator[list[logging.LogRecord]]:
    """Yield WeasyPrint's log records, while holding the lock on the process-wide state that rendering changes.

    `SOURCE_DATE_EPOCH` fixes the timestamp in embedded fonts. Garbage collection is off because it slows layout.
    """
    with _render_lock:
        logger, handler = logging.getLogger("weasyprint"), _RecordingHandler()
        previous_epoch, was_gc_enabled = os.environ.get("SOURCE_DATE_EPOCH"), gc.isenabled()
        logger.addHandler(handler)
        os.environ["SOURCE_DATE_EPOCH"] = "0"
        gc.disable()
        try:
            yield handler.records
        finally:
            logger.removeHandler(handler)
            if was_gc_enabled:
                gc.enable()
            if previous_epoch is None:
                del os.environ["SOURCE_DATE_EPOCH"]
            else:
                os.environ["SOURCE_DATE_EPOCH"] = previous_epoch


def _check_glyphs(document: Any) -> None:
    missing = sorted({chr(code_point) for font in document.fonts.values() for code_point in font.missing})
    if missing:
        examples = ", ".join(f"{character} (U+{ord(character):04X})" for character in missing[:5])
        fonts = " and ".join(sorted(set(map(_suggest_font, missing))))
        raise RocreportError(
            f"No installed font has {len(missing)} of the report's characters, such as {examples}, so the PDF would "
            f"show empty boxes. Install {fonts}, or use `--format html`."
        )


def _suggest_font(character: str) -> str:
    if unicodedata.category(character) == "So" and ord(character) >= 0x1F000:
        return EMOJI_FONT
    return CJK_FONT if unicodedata.east_asian_width(character) in "WFH" else OTHER_FONTS


def _check_overflow(document: Any) -> None:
    """Raise `ConfigError` if a custom template puts text beyond the left or right edge of a page."""
    for page_number, page in enumerate(document.pages, start=1):
        for box in page._page_box.descendants():
            text = getattr(box, "text", "").strip()
            if text and not -1 <= box.position_x <= page.width - box.width + 1:
                raise ConfigError(
                    f"Text overflows page {page_number} of the PDF: `{text[:40]}`. "
                    "Reduce the width of that element in the `report.templates` directory."
                )
