"""The package as a user gets it: built by pip, in its isolation, from an sdist."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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
    assert not built.name.endswith("-any.whl")
    files = (file for file in (ROOT / "src/axon").rglob("*") if file.is_file() and file.name[0] != ".")
    sources = {file.relative_to(ROOT / "src").as_posix() for file in files if "__pycache__" not in file.parts}
    with zipfile.ZipFile(built) as wheel:
        assert sources - set(wheel.namelist()) == set()
        assert wheel.getinfo("axon/typescript/native/tsc").external_attr >> 16 & 0o111
