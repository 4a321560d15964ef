"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ConfigArgument = Annotated[Path, Argument(metavar="CONFIG", help="The YAML config.")]
RunDirectoryArgument = Annotated[Path, Argument(metavar="DIR", help="The output directory of a finished run.")]
OutOption = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The output directory.")]
FormatOption = Annotated[
    list[str] | None,
    Option("--format", metavar="LIST", help="Any of html,pdf,xlsx,junit,prometheus,markdown; or none."),
]
AsOfOption = Annotated[
    str | None,
    Option(
        "--as-of",
        metavar="DATE",
        help="The date that decides what is known; also yesterday or end-of-last-month. Default: today.",
    ),
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY.PATH=VALUE", help="Override one config value. May be repeated.")
]
