"""Credentials, endpoints and regions, found as AWS's own tools find them."""

import json
import sys

import pytest

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.opening import open_place
from hdmf_zarr.places.remote import aws
from tests.servers.s3 import ACCESS_KEY


@pytest.fixture
def config(bucket, tmp_path, monkeypatch):
    """The path of the configuration file, with no keys in the variables."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


def profile(title, key):
    return f"[{title}]\naws_access_key_id = {key}\naws_secret_access_key = s\n"


def signed_with(bucket, options=None):
    open_place(bucket.url, options).read("key")
    headers = bucket.front.requests[-1].headers
    key, _, region = headers.get("authorization", "Credential=//").partition("Credential=")[2].split("/")[:3]
    return key, region, headers.get("x-amz-security-token")


def test_options_win_over_variables_and_variables_over_the_profile(bucket, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[lab]\naws_access_key_id = from-file\naws_secret_access_key = s\n")
    (tmp_path / "config").write_text("[profile lab]\nregion = eu-north-1\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token")
    assert signed_with(bucket) == (ACCESS_KEY, "us-east-1", "token")
    assert signed_with(bucket, {"profile": "lab"}) == ("from-file", "eu-north-1", None)
    assert signed_with(bucket, {"anon": True}) == ("", "", None)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-west-2")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"{bucket.front.url}/not-this")
    assert signed_with(bucket, bucket.options | {"key": "given"}) == ("given", "us-west-2", None)
    assert bucket.front.paths()[-1] == f"/{bucket.name}/key"
    with pytest.raises(StorageError, match="no AWS profile"):
        signed_with(bucket, {"profile": "absent"})


def test_where_metadata_look_ups_are_off_missing_credentials_are_an_error(bucket, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(StorageError, match="anon"):
        aws.complete({}, {}, bucket.name)


def test_a_profile_may_take_its_credentials_from_a_process(bucket, tmp_path, monkeypatch):
    (tmp_path / "keys.py").write_text("""print('{"Version": 1, "AccessKeyId": "made", "SecretAccessKey": "s"}')""")
    (tmp_path / "config").write_text(f"[profile lab]\ncredential_process = {sys.executable} {tmp_path / 'keys.py'}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert signed_with(bucket, {"profile": "lab"})[0] == "made"


def test_without_botocore_such_a_profile_says_what_to_install(bucket, config, monkeypatch):
    config.write_text("[default]\ncredential_process = anything\n")
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(StorageError, match="pip install botocore"):
        signed_with(bucket)


def test_the_region_of_a_bucket_is_found(bucket):
    bucket.front.fail(301, times=2, headers={"x-amz-bucket-region": "us-east-2"})
    assert signed_with(bucket)[1] == "us-east-2"


def test_so_is_a_region_that_has_to_be_opted_into(bucket):
    refusal = b"<Error><Code>IllegalLocationConstraintException</Code></Error>"
    bucket.front.fail(400, times=2, body=refusal, headers={"x-amz-bucket-region": "af-south-1"})
    assert signed_with(bucket)[1] == "af-south-1"


def test_keys_that_were_renewed_in_the_file_are_used(bucket, config):
    for key in "expired", "renewed-since":
        config.write_text(profile("default", key))
        assert signed_with(bucket)[0] == key


@pytest.mark.parametrize(
    ("title", "name"), [("profile default", None), ('profile "my lab"', "my lab"), ("profile my lab", "my lab")]
)
def test_every_spelling_of_a_profile_is_found(bucket, config, title, name):
    config.write_text(profile(title, "found"))
    assert signed_with(bucket, {"profile": name})[0] == "found"


def test_the_endpoint_may_be_in_a_services_section(config, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    services = "services = own\n[services own]\ns3 =\n  endpoint_url = http://127.0.0.1:1\n"
    config.write_text(profile("default", "key") + services)
    aws.complete(settings := {}, {}, "box")
    assert settings["endpoint"] == "http://127.0.0.1:1"


def test_an_empty_session_token_is_none(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "")
    assert signed_with(bucket) == (ACCESS_KEY, "us-east-1", None)


def test_a_web_identity_comes_before_the_default_profile(config, monkeypatch):
    config.write_text(profile("default", "key"))
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(config))
    assert aws.complete({}, {}, "box") is None  # which leaves it to obstore
    assert aws.complete({"profile": "default"}, {}, "box")()["access_key_id"] == "key"


def test_a_container_may_give_its_token_in_a_variable(bucket, config, web, tmp_path, monkeypatch):
    keys = {"AccessKeyId": "container", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}
    (tmp_path / "keys").write_text(json.dumps(keys))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{web.url}/keys")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "word")
    assert signed_with(bucket) == ("container", "us-east-1", "t")
    assert web.requests[0].headers["authorization"] == "word"


def test_a_bucket_s_name_goes_before_a_host_s_name_and_not_before_an_address(bucket):
    assert signed_with(bucket, {"config_kwargs": {"s3": {"addressing_style": "virtual"}}})[0] == ACCESS_KEY
    assert bucket.front.paths() == [f"/{bucket.name}/key"]
    aws.complete(settings := {"endpoint": "http://localhost:1", "virtual_hosted_style_request": True}, {}, "box")
    assert settings["endpoint"] == "http://box.localhost:1"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a b", {}, "name of a bucket"),
        ("box", {"endpoint_url": "127.0.0.1:1"}, "not a URL"),
        ("box", {"region": "us-east-1\n"}, "name of a region"),
        ("box", {"key": "k", "secret": "s", "token": "SECRET\n"}, "line break"),
    ],
)
def test_a_malformed_setting_is_an_error_and_no_panic(bucket, name, options, cause):
    with pytest.raises(StorageError, match=cause) as raised:
        open_place(f"s3://{name}", options).read("key")
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("has_process", [False, True])
def test_a_file_saved_on_windows_is_read(bucket, config, has_process):
    keys = json.dumps({"Version": 1, "AccessKeyId": "found", "SecretAccessKey": "s"})
    config.with_name("keys.py").write_text(f"print({keys!r})")
    process = f"[default]\ncredential_process = {sys.executable} {config.with_name('keys.py')}\n"
    config.write_text(process if has_process else profile("default", "found"), "utf-8-sig", newline="\r\n")
    assert signed_with(bucket)[0] == "found"


def test_a_malformed_file_is_named_and_not_quoted(bucket, config):
    config.write_text("SECRET\n")
    with pytest.raises(StorageError, match="config are malformed") as raised:
        signed_with(bucket)
    assert "SECRET" not in str(raised.value)
