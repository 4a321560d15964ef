"""Renders the templates in jinja2's sandbox, with view models and JSON data as their only context."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import jinja2
import polars as pl
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rocreport.errors import ConfigError
from rocreport.report import assets
from rocreport.report.context import ReportContext
from rocreport.report.i18n import _, use_locale
from rocreport.report.sections import build_sections, problems
from rocreport.report.sections.summary_page import build_summary_page
from rocreport.report.template_loader import TemplateLoader
from rocreport.results.result import AnalysisResult
from rocreport.text import suggest_name
from rocreport.version import __version__


class HtmlRenderer:
    """Builds a result's view models once, and renders them for the screen or for print."""

    def __init__(self, result: AnalysisResult) -> None:
        config = result.config
        self._language = config.report.language
        self._template_directory = assets.resolve_template_directory(config)
        self._environment = create_environment(self._template_directory)
        logo = assets.resolve_logo(config)
        with use_locale(self._language):
            context = ReportContext(result)
            self._variables: dict[str, Any] = {
                "language": self._language,
                "version": __version__,
                "digest": result.digest,
                "presentation_hash": result.presentation_hash,
                "logo": assets.encode_data_uri(logo) if logo else None,
                "model": config.report.model.model_dump(),
                "summary": result.summary.model_dump(mode="json"),
                "front": build_summary_page(context),
                "sections": build_sections(context),
            }

    def render_html(self, medium: Literal["screen", "print"]) -> str:
        """Render report.html. If a custom template omits a section, a second pass removes it from the contents."""
        with use_locale(self._language), _translate_template_errors(self._template_directory):
            template = self._environment.get_template("report.html")
            section_names = list(self._variables["sections"])
            page = template.render(self._variables, medium=medium, contents=section_names)
            rendered_names = [name for name in section_names if f' id="{name}"' in page]
            if rendered_names == section_names:
                return page
            return template.render(self._variables, medium=medium, contents=rendered_names)


def render_problems_page(issues: pl.DataFrame, language: str) -> str:
    """Return the HTML page of `validate --out`, which lists the rows of `issues` for the data's owner."""
    with use_locale(language):
        template = create_environment(None).get_template("problems.html")
        section = problems.build_section(issues)
        return template.render(language=language, version=__version__, medium="screen", section=section)


def check_templates(template_directory: Path) -> None:
    """Raise `ConfigError` for a syntax error, or for an unknown block name, which jinja2 would ignore."""
    environment = create_environment(template_directory)
    with _translate_template_errors(template_directory):
        for path in sorted([*template_directory.glob("*.html"), *template_directory.glob("*.css")]):
            environment.get_template(path.name)
    report_path = template_directory / "report.html"
    if not report_path.is_file():
        return
    syntax_tree = environment.parse(TemplateLoader(template_directory).get_source(environment, "report.html")[0])
    if not syntax_tree.find(nodes.Extends):
        return
    block_names = {block for name in ("document.html", "base.html") for block in environment.get_template(name).blocks}
    for node in syntax_tree.body:
        if isinstance(node, nodes.Block) and node.name not in block_names:
            raise ConfigError(f"{report_path}: there is no block `{node.name}`.{suggest_name(node.name, block_names)}")


def create_environment(template_directory: Path | None) -> jinja2.Environment:
    """Return a sandboxed environment in which a file in `template_directory` overrides the built-in one."""
    loader = TemplateLoader(template_directory)
    environment = ImmutableSandboxedEnvironment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(_=_, asset=loader.embed_asset)
    return environment


@contextmanager
def _translate_template_errors(template_directory: Path | None) -> Iterator[None]:
    """Convert an exception in a custom template into a `ConfigError` that names the file and the line."""
    try:
        yield
    except Exception as error:
        if template_directory is None:
            raise
        frames = traceback.extract_tb(error.__traceback__)
        frames_in_templates = [frame for frame in frames if Path(frame.filename).is_relative_to(template_directory)]
        location = str(template_directory)
        if frames_in_templates:
            location = f"{frames_in_templates[-1].filename}:{frames_in_templates[-1].lineno}"
        cause = f"there is no template `{error.name}`" if isinstance(error, jinja2.TemplateNotFound) else error
        raise ConfigError(f"{location}: {cause}") from error
