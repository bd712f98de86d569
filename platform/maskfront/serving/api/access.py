"""Checks a request's API key or, without one, its origin and host."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from maskfront.errors import UserError
from maskfront.serving.api.errors import ApiError
from maskfront.serving.options import Options


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    def __init__(self, options: Options) -> None:
        key = (
            options.api_key.get_secret_value() if options.api_key else os.environ.get("MASKFRONT_API_KEY", "")
        )
        self._key = key.strip().encode()  # A secret that was read from a file often ends in a newline.
        self._any_host = options.allow_no_key
        if not (self._key or options.local_only or options.allow_no_key):
            raise UserError(
                "any address but loopback needs an API key. Set MASKFRONT_API_KEY, or let everybody in with "
                "--allow-no-key (`allow_no_key: true` in a config)."
            )

    def check(self, headers: Mapping[str, str]) -> None:
        if self._key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (
                scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), self._key)
            ):
                message = "the API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
                raise ApiError(401, message, "invalid_api_key")
            return
        # Without a key, any page in the user's browser could ask: across origins, or by rebinding its name.
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            raise ApiError(
                403, "a page of another origin needs the server to have an API key.", "foreign_origin"
            )
        if not (self._any_host or is_loopback(_name_in(host))):
            message = "without an API key, only localhost is answered. Set one, or use --allow-no-key."
            raise ApiError(403, message, "foreign_host")


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
