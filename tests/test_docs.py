"""Every example of the README and the manual runs: a page's blocks in order, in a folder with the sample files."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hdmf_zarr import convert
from hdmf_zarr.cli import main
from hdmf_zarr.example import write_example
from tests.support.docs import INPUTS

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
del PAGES["benchmarks"]  # its commands take minutes, and need the peers
NOT_CODE = {"text", "{eval-rst}", "{toctree}"}
#: By page: some text of each block that is not run here, and why.
NOT_RUN = {
    "README": {"python3 -m venv": "it installs the package, as .ci/run does"},
    "cluster": {"SLURMCluster": "needs SLURM", "#SBATCH": "needs SLURM", "FargateCluster": "needs AWS"},
    "contributing": {"python3 -m venv": "it runs these tests"},
    "group-readers": {"from physicsnemo": "not in the test extra; tests/samples/test_physicsnemo.py has the like"},
}
#: A page is skipped from the first block that imports one of these, if it is absent.
OPTIONAL = ("icechunk", "torch")


def examples(page):
    blocks = re.findall(r"^```(\S*)\n(.*?)^```$", PAGES[page].read_text(encoding="utf-8"), re.M | re.S)
    return [(language, code) for language, code in blocks if language not in NOT_CODE]


def runnable(page):
    return [block for block in examples(page) if not any(text in block[1] for text in NOT_RUN.get(page, ()))]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_example(folder / "sample.nwb")
    convert(folder / "sample.nwb", folder / "sample.nwb.zarr")
    return folder


@pytest.fixture
def folder(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def stand_ins(page, folder, request, monkeypatch):
    """What takes the place of the page's made-up buckets, servers and absolute paths."""
    code = "".join(code for _, code in runnable(page))
    found = {"/scratch/": f"{folder}/scratch/", "/data/shared": f"{folder}/shared", "/home/me": str(folder)}
    if re.search(r"s3://\w", code):
        bucket = request.getfixturevalue("bucket")
        for name in "lab-raw", "public-archive":
            bucket.put(f"{name}/mouse1.nwb", folder / "sample.nwb")
        bucket.publish("public-archive/mouse1.nwb")
        keys = f"aws_access_key_id = {bucket.options['key']}\naws_secret_access_key = {bucket.options['secret']}"
        (folder / "credentials").write_text(f"[lab]\n{keys}\n")
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(folder / "credentials"))
        found["s3://"] = f"{bucket.url}/"
    if "https://example.org" in code:
        found["https://example.org"] = request.getfixturevalue("web").url
    if "tcp://scheduler:8786" in code:
        where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        cluster = pytest.importorskip("distributed").LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://", local_directory=folder, **where
        )
        request.addfinalizer(cluster.close)
        found["tcp://scheduler:8786"] = cluster.scheduler_address
    return found


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["hdmf-zarr"]:
            assert main(words[1:]) == 0, line
        elif words:
            subprocess.run(words, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)])
def test_the_examples_run(page, folder, stand_ins):
    INPUTS.get(page, lambda folder: None)(folder)
    names = {}
    for language, code in runnable(page):
        for made_up, real in stand_ins.items():
            code = code.replace(made_up, real)
        assert not re.search(r"://(?!127\.0\.0\.1:|bucket-|/|\.\.\.)", code), "it would leave this machine"
        for module in OPTIONAL:
            if re.search(rf"^(from|import) {module}\b", code, re.M):
                pytest.importorskip(module)
        if language == "sh":
            run_commands(code)
        elif language == "toml":  # its first line names it
            Path(code.split()[1]).write_text(code)
        elif "__main__" in code:  # its workers import it
            Path("script.py").write_text(code)
            subprocess.run([sys.executable, "script.py"], check=True)
        else:
            assert language == "python"
            exec(compile(code, f"an example of {page}.md", "exec"), names)


def test_what_is_listed_as_not_run_is_there():
    for page, reasons in NOT_RUN.items():
        for text in reasons:
            assert any(text in code for _, code in examples(page)), (page, text)
