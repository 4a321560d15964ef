"""Ways to read a rendered report back."""

import subprocess
from html.parser import HTMLParser

from rocreport import report


def render_html(result):
    return report.render_reports(result, ["html"])["report.html"].decode()


def render_pdf(result):
    return report.render_reports(result, ["pdf"])["report.pdf"]


def run_poppler(tool, pdf, *arguments):
    return subprocess.run([tool, *arguments], input=pdf, capture_output=True, check=True).stdout.decode()


def extract_pdf_pages(pdf):
    """Each page's text, with single spaces."""
    return [" ".join(page.split()) for page in run_poppler("pdftotext", pdf, "-raw", "-", "-").split("\f")[:-1]]


class Page(HTMLParser):
    """The visible text, by section, and each table as rows of texts under its heading."""

    def __init__(self, html):
        super().__init__()
        self.sections, self.tables, self.tags = {}, {}, set()
        self._section, self._tag, self._heading, self._cell = "front", "", "", None
        self.feed(html)
        self.sections = {name: " ".join(text.split()) for name, text in self.sections.items()}
        self.text = " ".join(self.sections.values())

    def handle_starttag(self, tag, attrs):
        self._tag = tag
        self.tags.add(tag)
        if tag in ("section", "nav"):
            self._section = self._heading = dict(attrs).get("id")
        elif tag == "table":
            self._rows = self.tables[self._heading] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._rows[-1].append("")
            self._cell = tag

    def handle_endtag(self, tag):
        self._tag, self._cell = "", None if tag == self._cell else self._cell

    def handle_data(self, data):
        if self._tag == "h3":
            self._heading = data
        if self._cell:
            self._rows[-1][-1] = f"{self._rows[-1][-1]} {data}".strip()
        if self._tag not in ("style", "script", "title"):
            self.sections[self._section] = f"{self.sections.get(self._section, '')} {data}"

    def get_records(self, title):
        headings, *rows = self.tables[title]
        return [dict(zip(headings, row, strict=True)) for row in rows]


def render_page(result):
    return Page(render_html(result))
