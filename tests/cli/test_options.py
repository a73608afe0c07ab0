import argparse

import pytest

from hdmf_zarr.cli.options import byte_size, json_object
from hdmf_zarr.cli.program import build_parser


def test_sizes():
    assert [byte_size(text) for text in ("0", "12", "1.5 MB", "4MiB", "1g")] == [0, 12, 1_500_000, 4 << 20, 10**9]
    with pytest.raises(argparse.ArgumentTypeError):
        byte_size("-1MB")


@pytest.mark.parametrize("text", ['{"secret": "hush"', '["hush"]', "hush"])
def test_what_is_no_json_object_is_refused_without_being_shown(text):
    with pytest.raises(argparse.ArgumentTypeError, match=r"^this is not a JSON object$"):
        json_object(text)


@pytest.mark.parametrize("command", ["convert a b", "index a b", "info a", "verify a", "table a units"])
def test_access_options_arrive_under_their_names_in_python(command):
    flags = ["--allow", "x", "--storage-options", '{"anon": true}', "--allow", "y", "--cache", "c"]
    options = build_parser().parse_args([*command.split(), *flags])
    assert (options.storage_options, options.allowed_locations, options.cache) == ({"anon": True}, ["x", "y"], "c")
