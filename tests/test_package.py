"""The package as a user gets it: built by pip, in its isolation, from an sdist."""

import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from tests.test_platforms import MUSL, on_linux

ROOT = Path(__file__).parents[1]


@pytest.mark.timeout(600)
def test_pip_builds_a_wheel_that_holds_every_source_file_and_the_compiler(tmp_path):
    def run(*arguments):
        subprocess.run(arguments, cwd=tmp_path, check=True)

    # Nothing is installed here, so the build can lean on nothing but its own requirements.
    run(sys.executable, "-m", "venv", "bare")
    run("bare/bin/pip", "install", "--quiet", "build")
    run("bare/bin/python", "-m", "build", "--sdist", "--outdir", ".", ROOT)
    run("bare/bin/pip", "wheel", "--quiet", "--no-deps", "--no-cache-dir", *tmp_path.glob("*.tar.gz"))

    (built,) = tmp_path.glob("*.whl")
    # pip installs the wheel wherever its tag fits, so on Linux the tag promises no more than Deno's does.
    assert not built.name.endswith("-any.whl")
    if sys.platform == "linux":
        assert f"Tag: {built.stem.split('-', 2)[2]}" in metadata.distribution("deno").read_text("WHEEL")
    files = (file for file in (ROOT / "src/axon").rglob("*") if file.is_file() and file.name[0] != ".")
    sources = {file.relative_to(ROOT / "src").as_posix() for file in files if "__pycache__" not in file.parts}
    with zipfile.ZipFile(built) as wheel:
        assert sources - set(wheel.namelist()) == set()
        assert wheel.getinfo("axon/typescript/native/tsc").external_attr >> 16 & 0o111


@on_linux
@pytest.mark.timeout(600)
def test_a_build_on_an_unsupported_system_stops_with_one_sentence(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "bare"], cwd=tmp_path, check=True)
    subprocess.run(["bare/bin/pip", "install", "--quiet", "hatchling"], cwd=tmp_path, check=True)

    # An installer asks this first, before it fetches Deno or any other dependency.
    code = f"{MUSL}\nimport hatchling.build; hatchling.build.get_requires_for_build_wheel()"
    done = subprocess.run([tmp_path / "bare/bin/python", "-c", code], cwd=ROOT, capture_output=True, text=True)

    (line,) = done.stderr.splitlines()
    assert "such as Alpine with musl" in line
    assert done.returncode == 1
