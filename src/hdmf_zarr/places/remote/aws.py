"""What AWS's own tools find out and obstore does not: profiles, through botocore, and the region of a bucket."""

import configparser
import os
import re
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
from hdmf_zarr.runtime.extras import is_installed, lack_of

NO_CREDENTIALS = 'no credentials were found; for a public bucket, give the storage option {"anon": true}'
_KEYS = ("access_key_id", "secret_access_key", "session_token")
# A profile with one of these says how to get credentials, instead of holding them.
_INDIRECT = ("role_arn", "credential_process", "sso_session", "sso_start_url", "login_session")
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
    profile = _Profile(asked, name)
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
    bundle = os.path.expanduser(env("AWS_CA_BUNDLE") or profile.get("ca_bundle") or "")
    if os.path.isfile(bundle) and not endpoint.startswith("http://"):
        client.setdefault("root_certificate", Path(bundle).read_text())
    keys = [config.pop(key, None) for key in _KEYS]
    if config.get("skip_signature"):
        return None
    return _fixed(*keys) if any(keys) else _ambient_credentials(profile, uses_variables=not asked)


def _endpoint(config: dict[str, Any], profile: "_Profile") -> str:
    candidates = (
        config.get("endpoint"),
        *map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")),
        profile.endpoint(),
    )
    endpoint = next(filter(None, candidates), "").rstrip("/")
    if endpoint and not _ENDPOINT.fullmatch(endpoint):
        raise RequestError.of(f"the endpoint {scrubbed(endpoint)!r} is not a URL such as https://host:port")
    return endpoint


def _ambient_credentials(profile: "_Profile", uses_variables: bool) -> Callable[[], Any] | None:
    """In the order of AWS's tools: the variables, the profile, the container, the machine."""
    env = os.environ.get
    if uses_variables and env("AWS_ACCESS_KEY_ID"):
        token = env("AWS_SESSION_TOKEN") or env("AWS_SECURITY_TOKEN") or env("AWS_TOKEN")
        return _fixed(env("AWS_ACCESS_KEY_ID"), env("AWS_SECRET_ACCESS_KEY"), token)
    if uses_variables and env("AWS_WEB_IDENTITY_TOKEN_FILE") and not profile.get("role_arn"):
        return None
    if provider := profile.credentials():
        return provider
    if env("AWS_EC2_METADATA_DISABLED", "").lower() == "true" and not env("AWS_SKIP_SIGNATURE"):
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


class _Profile:
    """botocore takes long to import, so it is loaded only for credentials that are not written down."""

    def __init__(self, asked: str | None, name: str | None) -> None:
        self._asked, self._name = asked, name
        # botocore's own reader fails on a byte order mark, and passes over a name with spaces unless it is quoted.
        self._config: dict[str, dict[str, dict[str, Any]]] = {"profiles": {}, "services": {}, "sso_sessions": {}}
        for path, holds_keys in zip(_files(), (False, True), strict=True):
            parser = configparser.RawConfigParser(strict=False)
            try:
                parser.read(path, encoding="utf-8-sig")
            except (configparser.Error, UnicodeError):
                # The cause quotes a line of the file, which may be a secret.
                raise RequestError.of(f"the AWS settings in {path} are malformed") from None
            for title in parser.sections():
                kind, _, section = ("profile", "", title) if holds_keys or title == "default" else title.partition(" ")
                found = self._config.setdefault(kind.replace("-", "_").removesuffix("s") + "s", {})
                found.setdefault(section.strip(' "'), {}).update(parser[title])

    def get(self, setting: str) -> Any:
        return self._config["profiles"].get(self._name or "default", {}).get(setting)

    def endpoint(self) -> str | None:
        nested = self._config["services"].get(self.get("services"), {}).get("s3", "")
        return found[1] if (found := re.search(r"endpoint_url\s*=\s*(\S+)", nested)) else self.get("endpoint_url")

    def credentials(self) -> Callable[[], Any] | None:
        if self._name and self._name not in self._config["profiles"]:
            raise RequestError.of(f"there is no AWS profile called {self._name!r}")
        if self.get("aws_access_key_id") and not self.get("role_arn"):
            return _fixed(*(self.get(f"aws_{key}") for key in _KEYS))
        in_container = any(variable.startswith("AWS_CONTAINER_CREDENTIALS") for variable in os.environ)
        if not (in_container or any(map(self.get, _INDIRECT))):
            return None
        if not is_installed("botocore"):
            raise RequestError.of(lack_of("botocore", "finding AWS credentials"))
        from botocore.session import Session

        try:
            session = type("Configured", (Session,), {"full_config": self._config})(profile=self._asked)
            # obstore asks the machine itself, and only once a request is made.
            for provider in "iam-role", "shared-credentials-file", "config-file":
                session.get_component("credential_provider").remove(provider)
            found = session.get_credentials()
        except Exception as error:
            raise RequestError.of(f"the AWS profile cannot be used: {scrubbed(str(error))}") from None

        def current() -> dict[str, Any]:
            keys = found.get_frozen_credentials()
            # botocore renews what has under ten minutes left.
            return _credential(keys.access_key, keys.secret_key, keys.token, datetime.now(UTC) + timedelta(minutes=9))

        return current if found else None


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
