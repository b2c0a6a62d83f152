"""The shields that the benchmarks compare, each as the fields of a `shield` block."""

import re
from pathlib import Path

_README = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")

_FIELDS = re.search(r"^shield \w+ \{(.*?)\}", _README, re.MULTILINE | re.DOTALL)[1]

README_SHIELD = " ".join(re.sub("#.*", "", _FIELDS).split())
SCANS_ALONE = "scan: [prompt_injection, pii_leak]"
