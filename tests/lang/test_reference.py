import json
import re
from pathlib import Path

from axon.lang import DiagnosticCode, format_source
from axon.lang.fields import FIELDS
from axon.lang.names import BUILT_IN_TYPES
from axon.lang.syntax import KEYWORDS, KINDS
from tests.lang.samples import checked

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "language.md").read_text("utf-8")
EXAMPLES = "\n".join(re.findall(r"```axon\n(.*?)```", PAGE, re.DOTALL))


def test_the_examples_are_one_sound_and_tidy_project():
    result = checked(EXAMPLES)
    assert result.diagnostics == ()
    assert all(vars(result.program).values())
    assert format_source(EXAMPLES) == EXAMPLES


def test_the_page_has_every_field_catalogue_and_code():
    sections = dict(re.findall(r"^## `(\w+)`\n(.*?)(?=^## )", PAGE, re.DOTALL | re.MULTILINE))
    for kind, fields in FIELDS.items():
        for key, setting in fields.items():
            assert [word for word in (key, *setting.words) if not re.search(f"`<?{word}>?`", sections[kind])] == []
    assert [code for code in DiagnosticCode if f"| `{code}` |" not in PAGE] == []


def test_the_textmate_grammar_colours_every_keyword():
    grammar = json.loads((ROOT / "editors" / "vscode" / "axon.tmLanguage.json").read_text("utf-8"))
    patterns = [re.compile(rule["match"]) for rule in grammar["repository"]["code"]["patterns"]]
    phrases = [*KEYWORDS, *BUILT_IN_TYPES, *(f"{kind} Name" for kind in KINDS), "1h30m"]
    assert [phrase for phrase in phrases if not any(pattern.fullmatch(phrase) for pattern in patterns)] == []
