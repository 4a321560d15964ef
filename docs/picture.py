"""Builds the README's picture from a real report: `python docs/picture.py REPORT.pdf PICTURE.png`."""

import io
import re
import subprocess
import sys

from PIL import Image, ImageOps

HEADINGS = ["What needs attention", "ROC curve at low false positive rates", "ROC AUC by segment"]
"""The picture shows the first page that has each of these lines."""
DPI, MARGIN = 96, 28
BACKGROUND_COLOR, BORDER_COLOR = "#e9ecef", "#c5ccd3"


def render_page(pdf_path: str, heading: str) -> Image.Image:
    """Return the first page that has the line `heading`."""
    pages = subprocess.check_output(["pdftotext", pdf_path, "-"], encoding="utf-8").split("\f")
    index = next(index for index, page in enumerate(pages) if re.search(f"^{heading}$", page, re.MULTILINE))
    page_range = ["-f", str(index + 1), "-l", str(index + 1)]
    png = subprocess.check_output(["pdftoppm", "-png", "-r", str(2 * DPI), *page_range, pdf_path])
    return ImageOps.expand(Image.open(io.BytesIO(png)).reduce(2), 1, BORDER_COLOR)


def main(pdf_path: str, picture_path: str) -> None:
    pages = [render_page(pdf_path, heading) for heading in HEADINGS]
    width, height = (side + MARGIN for side in pages[0].size)
    picture = Image.new("RGB", (width * len(pages) + MARGIN, height + MARGIN), BACKGROUND_COLOR)
    for index, page in enumerate(pages):
        picture.paste(page, (MARGIN + index * width, MARGIN))
    picture.save(picture_path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
