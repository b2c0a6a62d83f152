"""A rule applies to the next request or run, wherever its file is and however it got there."""

import asyncio
import multiprocessing
import os
import time
import warnings
import weakref
from types import SimpleNamespace

import pytest

import axon
from axon import OutputError, ProjectError, stat_cache
from axon.project import folder_watch, search, sources
from axon.project.folder_watch import FolderWatch
from axon.project.sources import Sources
from axon.testing import ScriptedModel, answer
from tests.service.serving import write

RULE = 'tool Pay { source: "charge"  risk: destructive }'
CHARGE = answer("const result = await charge(5)")


@pytest.fixture(autouse=True, params=[search.UNWATCHED_FOLDERS, 1], ids=["looked_at", "watched"])
def unwatched_folders(request, monkeypatch):
    """Each claim holds for the folders that a search looks at again, and for those that it leaves to the watch."""
    monkeypatch.setattr(search, "UNWATCHED_FOLDERS", request.param)


@pytest.fixture
def root(tmp_path):
    write(tmp_path, {"project/axon.toml": "", "shared/money.axon": RULE})
    return tmp_path / "project"


@pytest.fixture
def shared(root):
    return root.parent / "shared"


def warm(root, **options):
    """A loader that trusts all that it has cached."""
    loader = Sources(root, **options)
    loader.read()
    time.sleep(0.1)
    loader.read()
    return loader


async def test_a_new_file_in_a_subfolder_applies_to_requests_and_runs_alike(sample):
    sample.declare("agent A { tools: [charge]  return: Int }")
    (sample.root / "policies/money").mkdir(parents=True)
    app = sample.app(*[CHARGE] * 4)
    assert [await app.request("Charge.", output=int) for _ in range(2)] == [1, 2]
    sample.write("policies/money/pay.axon", RULE)
    with pytest.raises(OutputError):
        await app.request("Charge.", output=int, retries=0)
    assert (await app.run("A", "Charge.")).stuck_on == "approval"
    assert sample.effects == ["charge 5"] * 2


async def test_a_rule_deep_in_an_unmarked_folder_applies_to_the_callers_tools(sample):
    (sample.root / "axon.toml").unlink()
    sample.write("a/b/c/d/pay.axon", RULE)
    with pytest.raises(OutputError):
        await sample.app(CHARGE).request("Charge.", output=int, retries=0)
    assert sample.effects == []


async def test_a_rule_behind_a_link_parks_a_run(sample, root, shared):
    write(root, {"a.axon": "agent A { tools: [charge]  return: Int }"})
    (root / "policies").symlink_to(shared)
    async with axon.Axon(root, model=ScriptedModel(CHARGE), tools=sample.tools()) as app:
        assert (await app.run("A", "Charge.")).stuck_on == "approval"


def test_the_search_of_an_unmarked_folder_is_bounded(tmp_path, monkeypatch, caplog):
    write(tmp_path, {"a/b/near.axon": "", "a/b/c/far.axon": ""})
    assert list(Sources(tmp_path).read()) == ["a/b/near.axon"]
    monkeypatch.setattr(sources, "UNMARKED_FOLDERS", 3)
    assert list(warm(tmp_path, has_tools=True).read()) == ["a/b/near.axon"]
    assert caplog.text.count("searched only 2 levels deep") == 1


def test_a_link_is_followed_to_where_it_points_now(root, shared):
    write(root.parent, {"other/money.axon": "// other"})
    (current := root.parent / "current").symlink_to("not-yet")
    (root / "policies").symlink_to(current)
    loader = warm(root)
    assert loader.read() == {}
    for target, text in (("shared", RULE), ("other", "// other")):
        current.unlink()
        current.symlink_to(target)
        assert loader.read() == {"policies/money.axon": text}


def test_an_edit_to_a_linked_file_is_seen(root, shared):
    (root / "money.axon").symlink_to(shared / "money.axon")
    loader = warm(root)
    (shared / "money.axon").write_text("// edited")
    assert loader.read() == {"money.axon": "// edited"}


def test_loops_end_and_a_file_with_several_paths_is_read_once(root, shared):
    write(root, {"z/own.axon": "// own"})
    write(root.parent, {"unrelated/no.axon": ""})
    links = {"a": "z", "b.axon": "z/own.axon", "z/back": "..", "up": "..", "knot": "knot", "p": shared, "q": shared}
    for name, target in (links | {"p/home": root, "p/up": ".."}).items():
        (root / name).symlink_to(target)
    (root / "z/twin.axon").hardlink_to(root / "z/own.axon")
    assert Sources(root).read() == {"z/own.axon": "// own", "p/money.axon": RULE}


def test_a_saved_script_keeps_each_of_its_names(root):
    write(root, {"a.axon.ts": "// script"})
    (root / "b.axon.ts").symlink_to("a.axon.ts")
    assert list(Sources(root).read()) == ["a.axon.ts", "b.axon.ts"]


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path)])
def test_a_declaration_file_that_cannot_be_read_is_an_error(root, make):
    make(root / "money.axon")
    with pytest.raises(ProjectError, match=r"Cannot read .*money\.axon"):
        Sources(root).read()


@pytest.mark.parametrize("link", ["policies", "a/policies"])
def test_a_link_that_breaks_does_not_take_its_rules_away(root, shared, link):
    (root / "a").mkdir()
    (root / link).symlink_to(shared)
    loader = warm(root)
    shared.rename(root.parent / "unmounted")
    for _ in range(2):
        with pytest.raises(ProjectError, match=f"The link {link} is broken"):
            loader.read()
    (root / link).unlink()
    assert loader.read() == {}


def test_a_folder_that_cannot_be_searched_is_an_error(root, monkeypatch):
    (root / "policies").mkdir()
    scandir = os.scandir

    def refuse(path):  # A folder's mode does not stop the superuser.
        if str(path).endswith("policies"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    with pytest.raises(ProjectError, match=r"Cannot search .*policies: Permission denied"):
        Sources(root).read()
    (root / "axon.toml").unlink()
    assert Sources(root).read() == {}


def test_a_folder_that_stops_being_another_project_is_searched(root):
    write(root, {"inner/a.axon": ""})
    (root / "inner/src/tools").mkdir(parents=True)
    loader = warm(root)
    assert loader.read() == {}
    (root / "inner/src/tools").rmdir()
    assert list(loader.read()) == ["inner/a.axon"]


def test_an_edit_that_keeps_the_size_and_the_mtime_is_seen(root):
    write(root, {"a.axon": "// one"})
    loader, before = warm(root), (root / "a.axon").stat()
    (root / "a.axon").write_text("// two")
    os.utime(root / "a.axon", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loader.read() == {"a.axon": "// two"}


def test_changes_within_one_tick_of_the_file_systems_clock_are_seen(root, monkeypatch):
    monkeypatch.setattr(stat_cache, "stamp", lambda status: status.st_ino)
    monkeypatch.setattr(stat_cache, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    write(root, {"p/a.axon": "// one"})
    loader = warm(root)
    write(root, {"p/a.axon": "// two", "p/b.axon": RULE})
    clock.monotonic = lambda: 60
    assert loader.read() == {"p/a.axon": "// two", "p/b.axon": RULE}


def test_a_warm_loader_lists_only_the_folder_that_changed(root, monkeypatch):
    write(root, {f"{name}/note.txt": "" for name in "abc"})
    loader, listed, scandir = warm(root), [], os.scandir
    loader.close()
    loader.read()  # A watched folder's listing is trusted only from its second search.
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    write(root, {"b/money.axon": RULE})
    assert loader.read() == {"b/money.axon": RULE}
    assert set(listed) == {str(root.resolve() / "b")}


async def test_callers_share_a_search_only_if_it_began_after_they_asked(root, monkeypatch):
    loader, searches = Sources(root), []
    read = loader.read
    monkeypatch.setattr(loader, "read", lambda: searches.append(1) or read())
    assert await asyncio.gather(*(loader.current() for _ in range(10))) == [{}] * 10
    write(root, {"money.axon": RULE})
    assert (await loader.current(), len(searches)) == ({"money.axon": RULE}, 2)


CHANGES = {
    "a new file": lambda deep, shared: write(deep, {"money.axon": RULE}),
    "a new folder": lambda deep, shared: write(deep, {"x/y/money.axon": RULE}),
    "a folder moved in": lambda deep, shared: shared.rename(deep / "x"),
    "a file moved in": lambda deep, shared: (shared / "money.axon").rename(deep / "money.axon"),
    "a renamed file": lambda deep, shared: (deep / "note.txt").rename(deep / "note.axon"),
    "a new link": lambda deep, shared: (deep / "x").symlink_to(shared),
    "a removed file": lambda deep, shared: (deep / "old.axon").unlink(),
    "a folder moved out": lambda deep, shared: deep.rename(shared / "x"),
    "new settings": lambda deep, shared: write(deep, {"axon.toml": ""}),
    "a new environment": lambda deep, shared: write(deep, {"pyvenv.cfg": ""}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_warm_loader_finds_what_a_new_one_does(root, shared, change):
    write(root, {"a/b/old.axon": "// old", "a/b/note.txt": ""})
    loader = warm(root)
    before = loader.read()
    CHANGES[change](root / "a/b", shared)
    assert loader.read() == Sources(root).read() != before


@pytest.mark.parametrize("replaced", [".", "a", "a/b"])
def test_a_folder_that_takes_anothers_place_is_searched(root, replaced):
    write(root, {"a/b/note.txt": ""})
    loader = warm(root)
    (root / replaced).rename(root.parent / "old")
    write(root, {"axon.toml": "", "a/b/money.axon": RULE})
    assert loader.read() == {"a/b/money.axon": RULE}


def test_a_change_is_seen_by_a_forked_process_and_by_its_parent(root):
    write(root, {"a/note.txt": ""})
    loader = warm(root)
    write(root, {"a/money.axon": RULE})
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(len(loader.read())))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # This process has threads.
        child.start()
    child.join()
    assert (child.exitcode, loader.read()) == (1, {"a/money.axon": RULE})


def test_a_folder_on_a_network_is_looked_at_each_time(root, monkeypatch):
    monkeypatch.setattr(folder_watch, "_LOCAL_FILE_SYSTEMS", {})
    write(root, {"a/note.txt": ""})
    loader = warm(root)
    assert not FolderWatch(search.affects_listing).add(str(root / "a"))
    write(root, {"a/money.axon": RULE})
    assert loader.read() == {"a/money.axon": RULE}


@pytest.fixture
def watchable(tmp_path, monkeypatch):
    """Folders can be watched, whatever earlier tests hold and other programs mount."""
    monkeypatch.setattr(folder_watch, "_instances", weakref.WeakValueDictionary())
    monkeypatch.setattr(folder_watch, "_MOUNTS", os.devnull)
    if not FolderWatch(search.affects_listing).add(str(tmp_path)):
        pytest.skip("This system cannot watch the folder.")


@pytest.mark.parametrize(("instances", "watches"), [(8, 400), (400, 8)])
def test_many_projects_keep_to_one_share_of_inotify_and_miss_nothing(root, watchable, monkeypatch, instances, watches):
    write(root.parent, {"max_user_instances": str(instances), "max_user_watches": str(watches)})
    monkeypatch.setattr(folder_watch, "_LIMITS", root.parent)
    write(root, {"a/note.txt": ""})
    others = [FolderWatch(search.affects_listing) for _ in range(3)]
    assert [watch.add(str(root)) for watch in others] == [True, True, False]
    loader = warm(root)
    write(root, {"a/money.axon": RULE})
    assert loader.read() == {"a/money.axon": RULE}
    others.clear()
    assert FolderWatch(search.affects_listing).add(str(root))


def test_a_change_is_seen_though_its_event_was_lost(root, watchable):
    queued = int((folder_watch._LIMITS / "max_queued_events").read_text())
    if queued > 100_000:
        pytest.skip("The queue is too long to fill.")
    write(root, {"a/0.txt": "", "a/1.txt": ""})
    loader = warm(root)
    for number in range(queued + 1):  # Equal events in a row would count as one.
        os.utime(f"{root}/a/{number % 2}.txt")
    write(root, {"a/money.axon": RULE})
    assert loader.read() == {"a/money.axon": RULE}


async def test_requests_and_runs_do_not_visit_the_folders_of_data(sample, watchable, monkeypatch):
    sample.declare("agent A { return: Int }")
    write(sample.root, {f"data/{number}/note.txt": "" for number in range(300)})
    app = sample.app(*[answer("const result = 1")] * 3)
    await app.run("A", "Go.")
    write(sample.root, {"data/99/more.txt": ""})
    visited, stat = set(), os.stat
    monkeypatch.setattr(os, "stat", lambda path, **options: visited.add(str(path)) or stat(path, **options))
    assert ((await app.run("A", "Go.")).output, await app.request("Go.", output=int)) == (1, 1)
    assert len([path for path in visited if "/data/" in path]) <= search.UNWATCHED_FOLDERS
