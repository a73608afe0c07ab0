import pytest

from hdmf_zarr.errors import RuleError
from hdmf_zarr.plan.rule_files import read_rules
from hdmf_zarr.plan.rules import Rule

TEXT = '[[rule]]\ntype = "Série"\nmin_size = "1.5 MB"\nchunks = [100, -1]\n\n[[rule]]\npath = "/a/*"\nexclude = true\n'
RULES = Rule(type="Série", min_bytes=1_500_000, chunks=(100, -1)), Rule(path="/a/*", exclude=True)


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n")])
def test_a_file_tables_and_patterns_give_the_same_rules(text, tmp_path):
    (tmp_path / "rules.toml").write_bytes(text.encode())
    assert read_rules(tmp_path / "rules.toml") == RULES
    assert read_rules([{"type": "Série", "min_size": 1.5e6, "chunks": (100, -1)}], "/a/*") == RULES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[rule]]\ncompresion = "zstd"', "unknown key 'compresion'; did you mean 'compression'"),
        ('[[rule]]\nneurodata_type = "A"', "did you mean 'type'"),
        ('[[rules]]\ncompression = "zstd"', r"unknown key 'rules'.*\[\[rule\]\]"),
        ("", "no rule"),
        ("[[rule]]\npath = /a", "not valid TOML.*line 2"),
        ('[[rule]]\npath = "/a"', "sets nothing"),
        ("[[rule]]\nexclude = true", "everything"),
        ('[[rule]]\npath = "/a"\nexclude = "false"', "true or false"),
        ('[[rule]]\npath = "/a"\nexclude = true\nlevel = 1', "can have no level"),
        ('[[rule]]\ncompression = "zip"', "unknown compression"),
        ("[[rule]]\nlevel = 3", "a level needs"),
        ("[[rule]]\nchunks = [0]", "length for each axis"),
        ('[[rule]]\nchunk_size = "1,5 MB"', "not a size"),
        ("[[rule]]\nchunks = [1]\nchunk_size = 5", "both"),
        ("rule = [1]", "not a table"),
        ("#" * (1 << 21), "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_with_its_file(text, message, tmp_path):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(RuleError, match=message) as caught:
        read_rules(tmp_path / "rules.toml")
    assert "rules.toml" in str(caught.value)
