"""docs/reference.md is what `make reference` writes, and covers the whole public API."""

import inspect
import re
from collections import Counter

import axon
import axon.events
from scripts import reference


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "Run `make reference`."


def test_all_that_the_reference_shows_of_the_public_api_has_a_docstring():
    assert reference.undocumented() == []


def test_no_two_headings_of_the_reference_share_an_anchor():
    headings = re.findall(r"^#+ (.*)", reference.render(), re.MULTILINE)
    anchors = Counter(re.sub(r"[^\w -]", "", heading).lower() for heading in headings)
    assert [anchor for anchor, count in anchors.items() if count > 1] == []


def test_the_reference_has_every_public_name():
    page = reference.render()
    assert [name for name in axon.__all__ if f"`axon.{name}`" not in page] == []


def test_the_reference_has_every_event():
    page = reference.render()
    classes = inspect.getmembers(axon.events, inspect.isclass)
    events = [name for name, cls in classes if issubclass(cls, axon.events.Event) and not name.startswith("_")]
    assert [name for name in events if f"### `{name}`" not in page] == []
