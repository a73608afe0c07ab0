"""What AWS's own tools find out and obstore does not: profiles, and the region of a bucket."""

import configparser
import os
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from hdmf_zarr.storage.retries import RequestError

_KEYS = ("access_key_id", "secret_access_key", "session_token")
_INDIRECT_PROFILES = {"role_arn", "credential_process", "sso_session", "sso_start_url", "login_session"}
_ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


def complete(config: dict[str, Any], client: dict[str, Any], bucket: str) -> Callable[[], Any] | None:
    """Add what the variables and the profile say, and give the source of credentials if obstore cannot be it."""
    env = os.environ.get
    asked = config.pop("profile", None)
    name = asked or env("AWS_PROFILE") or env("AWS_DEFAULT_PROFILE")
    profile = _profile(name or "default")
    if region := config.get("region") or env("AWS_REGION") or env("AWS_DEFAULT_REGION") or profile.get("region"):
        config["region"] = region
    endpoints = config.get("endpoint"), env("AWS_ENDPOINT_URL_S3"), env("AWS_ENDPOINT_URL"), env("AWS_ENDPOINT")
    if endpoint := next(filter(None, (*endpoints, profile.get("endpoint_url"))), "").rstrip("/"):
        if config.get("virtual_hosted_style_request"):
            endpoint = endpoint.replace("://", f"://{bucket}.", 1)
        config["endpoint"] = endpoint
        if env("AWS_ENDPOINT_URL_S3"):
            config["aws_endpoint_url_s3"] = endpoint  # obstore would let the variable win
    if os.path.isfile(bundle := env("AWS_CA_BUNDLE", "")) and not endpoint.startswith("http://"):
        client.setdefault("root_certificate", Path(bundle).read_text())
    keys = [config.pop(key, None) for key in _KEYS]
    if config.get("skip_signature") or (not any(keys) and not asked and env("AWS_ACCESS_KEY_ID")):
        return None
    if not any(keys) and profile.keys() & _INDIRECT_PROFILES:
        return _through_botocore(name)
    if not any(keys):
        keys = [profile.get(f"aws_{key}") for key in _KEYS]
    if any(keys):
        if not (keys[0] and keys[1]):
            raise RequestError.of("the credentials need both a key and a secret")
        # Given as settings, these would be mixed with a session token from the environment.
        return lambda: _credential(*keys)
    if name and not profile:
        raise RequestError.of(f"there is no AWS profile called {name!r}")
    has_other_source = env("AWS_SKIP_SIGNATURE") or any(map(env, _ROLE_VARIABLES))
    if env("AWS_EC2_METADATA_DISABLED", "").lower() == "true" and not has_other_source:
        raise RequestError.of('no credentials were found; for a public bucket, give the storage option {"anon": true}')
    return None


def _credential(key: Any, secret: Any, token: Any, expires_at: datetime | None = None) -> dict[str, Any]:
    return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": expires_at}


def _profile(name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for variable, file, section in (
        ("AWS_CONFIG_FILE", "config", name if name == "default" else f"profile {name}"),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", name),
    ):
        parser, path = configparser.RawConfigParser(strict=False), os.environ.get(variable, f"~/.aws/{file}")
        try:
            parser.read(os.path.expanduser(path), encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            # The parser's own message quotes the line, which may be a secret.
            raise RequestError.of(f"{path} is malformed") from None
        found |= dict(parser[section]) if section in parser else {}
    return found


def _through_botocore(profile: str | None) -> Callable[[], Any]:
    try:
        from botocore.session import Session
    except ImportError:
        raise RequestError.of(
            "this AWS profile uses a role, a process or SSO, which needs `pip install botocore`"
        ) from None
    session = Session(profile=profile)

    def provide() -> dict[str, Any]:
        found = session.get_credentials().get_frozen_credentials()
        # botocore renews what has under ten minutes left.
        return _credential(found.access_key, found.secret_key, found.token, datetime.now(UTC) + timedelta(minutes=9))

    return provide


def region_of(bucket: str, endpoint: str | None) -> str | None:
    """S3 names a bucket's region in every reply about it, also in a refusal."""
    request = urllib.request.Request(f"{endpoint or 'https://s3.amazonaws.com'}/{bucket}", method="HEAD")
    with suppress(OSError):
        try:
            reply = urllib.request.urlopen(request, timeout=10)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.headers.get("x-amz-bucket-region")
    return None
