"""A boto3 client configured from `storage_options`, with timeouts and with errors that hold no secret."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

lazy import boto3
lazy import botocore
lazy import botocore.config
lazy import botocore.exceptions

from rocreport.config.secrets import redact_secrets
from rocreport.config.sources import DEFAULT_TIMEOUT_SECONDS, Source
from rocreport.errors import ConfigError, RocreportError
from rocreport.issues import format_list
from rocreport.readers.checksums import build_changed_file_error

_ALIASES = {
    "token": "session_token",
    "default_region": "region",
    "endpoint": "endpoint_url",
    "endpoint_url_s3": "endpoint_url",
}
_KEY_OPTIONS = ("access_key_id", "secret_access_key", "session_token")
_SECRET_OPTIONS = (*_KEY_OPTIONS, "sse_customer_key_base64", "proxy_url")
_FLAG_OPTIONS = (
    "skip_signature",
    "request_payer",
    "virtual_hosted_style_request",
    "allow_http",
    "allow_invalid_certificates",
)
_OPTIONS = (*_SECRET_OPTIONS, *_FLAG_OPTIONS, "profile", "region", "endpoint_url", "max_retries")
_WRITE_OPTIONS = ("server_side_encryption", "sse_kms_key_id", "sse_bucket_key_enabled", "checksum_algorithm")
"""Accepted and ignored, because they apply to writing only."""
_DEFAULT_MAX_RETRIES = 2
_TRUE_WORDS = ("true", "1", "yes", "on", "y", "requester")


def _normalize_options(source: Source) -> dict[str, str]:
    """Return `source.storage_options` under canonical names, without the prefix `aws_`."""
    options = {}
    for key, value in source.storage_options.items():
        name = key.lower().removeprefix("aws_")
        if (name := _ALIASES.get(name, name)) not in (*_OPTIONS, *_WRITE_OPTIONS):
            raise ConfigError(
                f"`storage_options` has the unknown key `{key}`. The keys are: {format_list(_OPTIONS, 20)}. "
                "For a timeout, set `timeout_seconds`."
            )
        options[name] = value.get_secret_value()
    if options.keys() & set(_KEY_OPTIONS) and not options.keys() >= set(_KEY_OPTIONS[:2]):
        raise ConfigError("`storage_options` needs both `aws_access_key_id` and `aws_secret_access_key`, or neither.")
    if not options.get("max_retries", "0").isdecimal():
        raise ConfigError("`storage_options.max_retries` must be an integer, 0 or more.")
    return options


@dataclass
class S3Client:
    """Picklable. Each process creates its own connection pool, and resolves its own credentials."""

    options: Mapping[str, str] = field(repr=False)
    timeout_seconds: float

    @classmethod
    def from_source(cls, source: Source) -> S3Client:
        return cls(_normalize_options(source), source.timeout_seconds or DEFAULT_TIMEOUT_SECONDS)

    def __getstate__(self) -> dict[str, Any]:
        return {"options": self.options, "timeout_seconds": self.timeout_seconds}

    def _get_flag(self, name: str, default: bool = False) -> bool:
        return self.options[name].lower() in _TRUE_WORDS if name in self.options else default

    @property
    def max_attempts(self) -> int:
        return int(self.options.get("max_retries", _DEFAULT_MAX_RETRIES)) + 1

    @cached_property
    def api(self) -> Any:
        """The boto3 client. Explicit keys replace the whole credential chain, so no other token is sent with them."""
        options = self.options
        config = botocore.config.Config(
            connect_timeout=self.timeout_seconds,
            read_timeout=self.timeout_seconds,
            retries={"mode": "standard", "total_max_attempts": self.max_attempts},
            signature_version=botocore.UNSIGNED if self._get_flag("skip_signature") else None,
            s3={"addressing_style": "virtual"} if self._get_flag("virtual_hosted_style_request") else None,
            proxies=dict.fromkeys(("http", "https"), options["proxy_url"]) if "proxy_url" in options else None,
        )
        client = boto3.Session(profile_name=options.get("profile")).client(
            "s3",
            region_name=options.get("region"),
            endpoint_url=options.get("endpoint_url"),
            verify=False if self._get_flag("allow_invalid_certificates") else None,
            config=config,
            **{f"aws_{name}": options.get(name) for name in _KEY_OPTIONS},
        )
        if client.meta.endpoint_url.startswith("http:") and not self._get_flag("allow_http", default=True):
            raise ConfigError("The S3 endpoint uses http, which `storage_options.allow_http` forbids.")
        return client

    @property
    def list_parameters(self) -> dict[str, Any]:
        """The parameters that every request takes."""
        return {"RequestPayer": "requester"} if self._get_flag("request_payer") else {}

    @property
    def object_parameters(self) -> dict[str, Any]:
        """The parameters that every request for an object takes."""
        if not (key := self.options.get("sse_customer_key_base64")):
            return self.list_parameters
        return self.list_parameters | {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": base64.b64decode(key)}

    @contextmanager
    def translate_errors(self, name: str) -> Iterator[None]:
        """Raise `RocreportError` for a failed request about the object or prefix `name`."""
        errors = botocore.exceptions
        try:
            yield
        except errors.ConnectTimeoutError, errors.ReadTimeoutError:
            raise RocreportError(
                f"Cannot read {name}: the server did not respond within {self.timeout_seconds:g} seconds. "
                "Check the endpoint, or raise `timeout_seconds`."
            ) from None
        except errors.NoCredentialsError:
            raise RocreportError(
                f"Cannot read {name}: no AWS credentials are found. Set AWS_PROFILE or the keys in `storage_options`, "
                "or `skip_signature: true` there for a public bucket."
            ) from None
        except (errors.BotoCoreError, errors.ClientError, ValueError) as error:
            if get_status_code(error) == 412:
                raise build_changed_file_error(name) from None
            secret_values = [self.options.get(option) for option in _SECRET_OPTIONS]
            reason = redact_secrets(" ".join(str(error).split()), secret_values)
            raise RocreportError(f"Cannot read {name}: {reason}") from None


def get_status_code(error: Exception) -> int | None:
    """Return the HTTP status of a botocore error, or None if it has no response."""
    status_code: int | None = (getattr(error, "response", None) or {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status_code
