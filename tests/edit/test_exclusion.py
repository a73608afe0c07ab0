import pytest

from hdmf_zarr.edit.exclusion import check_nothing_needs, without
from hdmf_zarr.errors import RuleError


def test_groups_that_the_schema_asks_for_stay_empty(whole):
    left = without(whole, ["/stimulus", "/units", "/units/id"])
    check_nothing_needs(whole, left)
    assert sorted(path for path in left if path.startswith(("/stimulus", "/units"))) == [
        "/stimulus",
        "/stimulus/presentation",
        "/stimulus/templates",
    ]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/", "the root"),
        ("/units/spike_times_index", "index of a column that stays"),
        ("/acquisition/lfp", "/intervals/trials/timeseries refers to /acquisition/lfp"),
        ("/general/devices", "links to /general/devices/"),
        ("/identifier", "its dataset 'identifier' is missing"),
    ],
)
def test_what_others_count_on_stays(whole, path, message):
    with pytest.raises(RuleError, match=message):
        check_nothing_needs(whole, without(whole, [path]))
