import pytest

from hdmf_zarr.errors import ForbiddenLocationError
from hdmf_zarr.places.access import Access


@pytest.mark.parametrize(
    ("holder", "target"),
    [
        ("s3://bucket/a", "/data/private"),
        ("s3://bucket/a", "file:///data/private"),
        ("s3://bucket/a", "s3://other/a"),
        ("s3://bucket/a", "/data/shared/../private"),
        ("s3://bucket/a", "/data/shared-not"),
        ("https://host.example/a", "http://host.example/a"),
        ("https://host.example/a", "https://host.example:8443/a"),
        ("https://host.example/a", "https://host.example@other.example/a"),
        ("https://host.example/a", "https://other.example\\@host.example/a"),
        ("https://host.example/a", "https://other.example/shared/%2e%2e/private"),
        ("simplecache::s3://bucket/a", "simplecache::file:///data/private"),
        ("ftp://host.example/a", "ftp://host.example/a::file:///data/private"),
        ("store://anything", "/data/private"),
    ],
)
def test_a_remote_store_reaches_only_what_is_allowed(holder, target):
    with pytest.raises(ForbiddenLocationError, match="allowed_locations"):
        Access.of(None, ["/data/shared", "https://other.example/shared"]).onward(holder, target)


def test_credentials_go_on_to_the_same_service_only():
    access = Access.of({"secret": "SECRET"}, ["s3://other", "https://other.example"])
    assert "SECRET" not in repr(access)
    assert access.onward("s3://bucket/a", "s3://bucket/b").storage_options
    assert access.onward("s3://bucket/a", "s3://other/b").storage_options
    assert access.onward("s3://bucket/a", "https://other.example/b").storage_options is None
    assert access.onward("https://host.example/a", "https://other.example/b").storage_options is None


def test_a_local_store_reaches_anything_but_does_not_pass_on_its_index_source():
    access = Access.of({"anon": True}, index_source="/data/moved.nwb")
    assert access.onward("/data/a", "s3://bucket/b") == Access({"anon": True})


def test_one_allowed_location_is_not_a_list_of_letters():
    assert Access.of(None, "s3://other/shared/").allowed == ("s3://other/shared",)


def test_an_address_keeps_the_credentials_of_the_index_source():
    access = Access.of({"anon": True}, ["s3://other"], "https://host.example/a.nwb?sig=SECRET")
    again = Access.at(access.address())
    assert (again, again.index_source.revealed()) == (access, "https://host.example/a.nwb?sig=SECRET")


@pytest.mark.parametrize(
    ("target", "keeps_options"),
    [("az://other/b", True), ("az://other@lab.dfs.core.windows.net/b", True), ("az://box@lab.blob.example/b", False)],
)
def test_the_options_of_azure_stay_in_their_cloud(target, keeps_options):
    access = Access.of({"sas_token": "SECRET"}, [target])
    assert (access.onward("az://box/a", target).storage_options is not None) == keeps_options
