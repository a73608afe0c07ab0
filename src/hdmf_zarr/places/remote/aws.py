"""What AWS's own tools find out and obstore does not: profiles, and the region of a bucket."""

import configparser
import os
import re
import shlex
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from pathlib import Path
from typing import Any

from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.urls import scrubbed

NO_CREDENTIALS = 'no credentials were found; for a public bucket, give the storage option {"anon": true}'
_KEYS = ("access_key_id", "secret_access_key", "session_token")
_INDIRECT_PROFILES = {"role_arn", "credential_process", "sso_session", "sso_start_url", "login_session"}
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
# obstore panics over an address or a header that is malformed, so they are checked first.
_BUCKET = re.compile(r"[\w.:-]+", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(/[!-~]*)?", re.ASCII | re.IGNORECASE)
_NUMERIC_ENDPOINT = re.compile(r"\w+://(\[|[\d.]+(:|/|$))")


def complete(config: dict[str, Any], client: dict[str, Any], bucket: str) -> Callable[[], Any] | None:
    """Add what the variables and the profile say, and give the source of credentials if obstore cannot be it."""
    env = os.environ.get
    asked = config.pop("profile", None)
    name = asked or env("AWS_PROFILE") or env("AWS_DEFAULT_PROFILE")
    profile = _profile(name or "default")
    if not _BUCKET.fullmatch(bucket):
        raise RequestError.of(f"{bucket!r} is not the name of a bucket")
    if region := config.get("region") or env("AWS_REGION") or env("AWS_DEFAULT_REGION") or profile.get("region"):
        if not re.fullmatch(r"[\w.-]+", region, re.ASCII):
            raise RequestError.of(f"{region!r} is not the name of a region")
        config["region"] = region
    if endpoint := _endpoint(config, profile):
        if _NUMERIC_ENDPOINT.match(endpoint):
            config["virtual_hosted_style_request"] = False  # no name can go before an address
        elif config.get("virtual_hosted_style_request"):
            endpoint = endpoint.replace("://", f"://{bucket}.", 1)
        config["endpoint"] = endpoint
        if env("AWS_ENDPOINT_URL_S3"):
            config["aws_endpoint_url_s3"] = endpoint  # obstore would let the variable win
    bundle = os.path.expanduser(env("AWS_CA_BUNDLE") or profile.get("ca_bundle", ""))
    if os.path.isfile(bundle) and not endpoint.startswith("http://"):
        client.setdefault("root_certificate", Path(bundle).read_text())
    keys = [config.pop(key, None) for key in _KEYS]
    if config.get("skip_signature"):
        return None
    return _fixed(*keys) if any(keys) else _ambient_credentials(name, profile, uses_variables=not asked)


def _endpoint(config: dict[str, Any], profile: dict[str, str]) -> str:
    candidates = (
        config.get("endpoint"),
        *map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")),
        *map(profile.get, ("services.s3.endpoint_url", "endpoint_url")),
    )
    endpoint = next(filter(None, candidates), "").rstrip("/")
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise RequestError.of(f"the endpoint {scrubbed(endpoint)!r} is not a URL such as https://host:port")
    return endpoint


def _ambient_credentials(name: str | None, profile: dict[str, str], uses_variables: bool) -> Callable[[], Any] | None:
    """In the order of AWS's tools: the variables, the profile, the container, the machine."""
    env = os.environ.get
    if uses_variables and env("AWS_ACCESS_KEY_ID"):
        token = env("AWS_SESSION_TOKEN") or env("AWS_SECURITY_TOKEN") or env("AWS_TOKEN")
        return _fixed(env("AWS_ACCESS_KEY_ID"), env("AWS_SECRET_ACCESS_KEY"), token)
    if profile.keys() & _INDIRECT_PROFILES:
        return _through_botocore(name)
    if uses_variables and env("AWS_WEB_IDENTITY_TOKEN_FILE"):
        return None
    if any(keys := [profile.get(f"aws_{key}") for key in _KEYS]):
        return _fixed(*keys)
    if name and not profile:
        raise RequestError.of(f"there is no AWS profile called {name!r}")
    if env("AWS_SKIP_SIGNATURE") or env("AWS_WEB_IDENTITY_TOKEN_FILE") or env("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"):
        return None
    if env("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        # Without a token in a file, obstore passes over the container and takes the machine's role.
        return None if env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") else _through_botocore(name)
    if env("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise RequestError.of(NO_CREDENTIALS)
    return None


def _fixed(key: str | None, secret: str | None, token: str | None) -> Callable[[], Any]:
    """Given as settings, these would be mixed with a session token from the environment, even an empty one."""
    if not (key and secret):
        raise RequestError.of("the credentials need both a key and a secret")
    if not f"{key}{secret}{token}".isprintable():
        raise RequestError.of("the credentials hold a line break or another control character")
    return lambda: _credential(key, secret, token or None)


def _credential(key: Any, secret: Any, token: Any, expires_at: datetime | None = None) -> dict[str, Any]:
    return {"access_key_id": key, "secret_access_key": secret, "token": token, "expires_at": expires_at}


def _files() -> list[str]:
    return [os.path.expanduser(os.environ.get(variable, usual)) for variable, usual in _FILES.items()]


def file_versions() -> list[tuple[int, int]]:
    """Changes when the profiles do, as when temporary keys are renewed."""
    return [(found.st_mtime_ns, found.st_size) for found in map(os.stat, filter(os.path.isfile, _files()))]


def _profile(name: str) -> dict[str, str]:
    config, credentials = map(_sections, _files())
    found: dict[str, str] = {}
    for section in _titled(config, name) if name == "default" else {}, _titled(config, "profile", name):
        found |= section
    found |= credentials.get(name, {})
    services = _titled(config, "services", found.get("services"))
    return found | {f"services.{key}": value for key, value in services.items()}


def _titled(sections: dict[str, dict[str, str]], *words: str | None) -> dict[str, str]:
    """A name with spaces may be quoted as in a shell."""
    for title, section in sections.items():
        with suppress(ValueError):
            if title == " ".join(map(str, words)) or tuple(shlex.split(title)) == words:
                return section
    return {}


def _sections(path: str) -> dict[str, dict[str, str]]:
    """Settings that are indented below another are named ``outer.inner``."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's own message quotes the line, which may be a secret.
        raise RequestError.of(f"{path} is malformed") from None
    sections = {title: dict(parser[title]) for title in parser.sections()}
    for section in sections.values():
        for outer, text in list(section.items()):
            section |= {f"{outer}.{inner}": value for inner, value in re.findall(r"\n(\w+) *= *(.*)", text)}
    return sections


def _through_botocore(profile: str | None) -> Callable[[], Any]:
    try:
        from botocore.session import Session
    except ImportError:
        raise RequestError.of(
            "credentials from a role, a process, SSO or this container need `pip install botocore`"
        ) from None
    session = Session(profile=profile)

    def provide() -> dict[str, Any]:
        found = session.get_credentials().get_frozen_credentials()
        # botocore renews what has under ten minutes left.
        return _credential(found.access_key, found.secret_key, found.token, datetime.now(UTC) + timedelta(minutes=9))

    return provide


def region_of(bucket: str, config: dict[str, Any]) -> str | None:
    """S3 names a bucket's region in every reply about it, also in a refusal."""
    endpoint = config.get("endpoint")
    is_in_host = endpoint and config.get("virtual_hosted_style_request")
    url = f"{endpoint or 'https://s3.amazonaws.com'}/{'' if is_in_host else bucket}"
    request = urllib.request.Request(url, method="HEAD")
    with suppress(OSError, HTTPException):
        try:
            reply = urllib.request.urlopen(request, timeout=10)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.headers.get("x-amz-bucket-region")
    return None
