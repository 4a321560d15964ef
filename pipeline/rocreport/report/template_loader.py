"""Loads templates and their assets, and confines custom ones to their directory."""

import re
from collections.abc import Callable
from pathlib import Path

import jinja2
from jinja2.loaders import split_template_path

from rocreport.report import assets
from rocreport.resources import get_resource_directory

_CSS_ID_AFTER_BRACE = re.compile(r"\{#(?=\w)(?!(?:(?!\{#).)*#\})", re.DOTALL)
"""Matches the `{#` of minified CSS such as `@media print{#gates{...}}`. Unlike a jinja2 comment, no `#}` closes it."""


class TemplateLoader(jinja2.FileSystemLoader):
    """Searches `template_directory`, if there is one, and then the built-in templates."""

    def __init__(self, template_directory: Path | None) -> None:
        self._directories = [*filter(None, [template_directory]), get_resource_directory("templates")]
        super().__init__(self._directories, encoding="utf-8-sig")

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        if len(self._directories) > 1:
            self._resolve_path(template)
        source, filename, is_up_to_date = super().get_source(environment, template)
        return _CSS_ID_AFTER_BRACE.sub("{ #", source), filename, is_up_to_date

    def embed_asset(self, name: str) -> str:
        """Return the image or font `name` as a `data:` URL. Templates call this as `asset`."""
        path = self._resolve_path(name)
        if not path.is_file() or path.suffix.lower() not in assets.MEDIA_TYPES:
            raise jinja2.TemplateRuntimeError(f"`{name}` is not an image or a font in the templates directory")
        if error := assets.find_decoding_error(path):
            raise jinja2.TemplateRuntimeError(f"`{name}` {error}")
        return assets.encode_data_uri(path)

    def _resolve_path(self, name: str) -> Path:
        """Return the path of `name` in the first directory. Raises if a symbolic link leads out of that directory."""
        directory = self._directories[0]
        path = directory.joinpath(*split_template_path(name))
        if not path.resolve().is_relative_to(directory.resolve()):
            raise jinja2.TemplateRuntimeError(
                f"`{name}` is a symbolic link to a file outside the templates directory. Copy the file into it."
            )
        return path
