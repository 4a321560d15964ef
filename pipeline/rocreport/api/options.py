"""Resolves a caller's arguments to a config and an as-of date."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from rocreport.config import Config, apply_report_overrides, build_config, load_config, scalars
from rocreport.config.frame_sources import detach_frame_sources
from rocreport.config.overrides import Overrides
from rocreport.config.validation import validate_config
from rocreport.config.window_calendar import RELATIVE_DATES
from rocreport.errors import ConfigError
from rocreport.storage.serialization import FORMAT_FILES

type PathArgument = str | os.PathLike[str]
type ConfigArgument = PathArgument | Mapping[str, Any] | Config


def resolve_config(config: ConfigArgument, overrides: Overrides = (), frame_names: Collection[str] = ()) -> Config:
    """Load a config file or mapping, apply `overrides`, and validate it. The sources `frame_names` are frames."""
    if isinstance(config, Mapping):
        return build_config(config, overrides=overrides, frame_names=frame_names)
    if not isinstance(config, Config):
        return load_config(Path(config), overrides, frame_names)
    if frame_names:
        values = config.model_dump(exclude_unset=True)
        detach_frame_sources(values, frame_names)
        config = Config.from_values(values, config.source_map)
    config = apply_report_overrides(config, overrides)
    validate_config(config, frame_names)
    return config


def override_formats(config: Config, formats: str | Sequence[str] | None) -> Config:
    """Return `config` with `report.formats` replaced, unless `formats` is None."""
    if formats is None:
        return config
    names = formats if isinstance(formats, str) else ",".join(formats) or "none"
    try:
        return apply_report_overrides(config, [f"report.formats={names}"])
    except ConfigError:
        raise ConfigError(f"--format takes any of {', '.join(FORMAT_FILES)}, or none; not `{names}`.") from None


def resolve_as_of(config: Config, as_of: date | str | None) -> date:
    """Return `as_of`, or else the config's date, or else today."""
    return parse_as_of(config.as_of if as_of is None else as_of)


def is_from_clock(config: Config, as_of: date | str | None) -> bool:
    """Return whether the as-of date is today's, or relative to it."""
    return config.as_of is None if as_of is None else scalars.normalize_keyword(as_of) in RELATIVE_DATES


def parse_as_of(as_of: date | str | None) -> date:
    """Return the date that `as_of` stands for: a date, one of `RELATIVE_DATES`, or today if it is None."""
    if get_relative_date := RELATIVE_DATES.get("today" if as_of is None else scalars.normalize_keyword(as_of)):
        return get_relative_date(date.today())  # noqa: DTZ011
    try:
        return scalars.parse_date(as_of)
    except ValueError as error:
        raise ConfigError(f"The as-of date `{as_of}` {error} It may also be yesterday or end-of-last-month.") from None
