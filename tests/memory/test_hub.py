import os
import subprocess
import sys

import pytest

from axon import hub
from axon.errors import ProjectError


def test_a_folder_stands_for_a_model(tmp_path):
    (tmp_path / "config.json").touch()
    assert hub.fetch(str(tmp_path), "config.json") == tmp_path / "config.json"


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(ProjectError, match="neither a folder nor"):
        hub.fetch(str(tmp_path / "missing"), "config.json")


def test_a_damaged_model_is_named(tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("junk")
    with pytest.raises(ProjectError, match="Cannot load the model"):
        hub.load_onnx(str(tmp_path))


def test_a_failed_download_names_the_fix(tmp_path):
    source = "from axon import hub; hub.fetch('owner/model', 'config.json')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    said = subprocess.run([sys.executable, "-c", source], env=offline, capture_output=True, text=True).stderr
    assert "ProjectError: Cannot download config.json of the model owner/model" in said
    assert "name a folder" in said
