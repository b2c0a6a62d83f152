"""How much of a script's log the model is shown."""

import re

import pytest

import axon
from axon.testing import answer, look

FILE = "\n".join(f"    total_{number:03} = add(total, item_{number:03})  " for number in range(491))
READ = look('const text = await read("file"); console.log(text)')


async def shown(sample, text, *, window=None, **budgets):
    """The observation that the model gets for a log of `text`."""
    sample.pages["file"] = text
    app = sample.app(READ, "Read.")
    sample.model.window = window
    await app.request("Read the file.", **budgets)
    return re.findall(r"<observation>\n(.*?)\n</observation>", sample.last_told, re.DOTALL)[-1]


@pytest.mark.parametrize("window", [None, 32_000, 128_000, 1_000_000])
async def test_a_file_of_491_lines_is_shown_whole(sample, window):
    assert len(FILE) > 19_000
    assert await shown(sample, FILE, window=window) == FILE


@pytest.mark.parametrize(
    ("window", "size"),
    [(8192, 8000), (16_000, 12_000), (32_000, 24_000), (64_000, 25_000), (128_000, 32_000), (200_000, 50_000)],
)
async def test_what_is_shown_grows_with_the_window(sample, window, size):
    assert (await shown(sample, "x" * 60_000, window=window)).count("x") == size


async def test_the_model_is_told_exactly_what_was_cut(sample):
    head, tail = re.split(r"\n\[… [\d,]+ characters cut …\]\n", await shown(sample, FILE, window=8192))
    start, end = map(int, re.search(r"text\.slice\((\d+), (\d+)\)", sample.last_told).groups())
    assert head + FILE[start:end] + tail == FILE
    assert "in 491 lines" in sample.last_told
    assert "in lines 154 to 440" in sample.last_told


async def test_the_note_stays_true_when_a_small_window_cuts_the_log_further(sample):
    sample.pages["file"] = FILE
    app = sample.app(READ, look("console.log(text)"), look("console.log(text, '')"), "Read.")
    sample.model.window = 4096
    await app.request("Read the file.")
    for prompt in sample.model.prompts[1:]:
        head = re.findall(r"<observation>\n(.*?)\n\[… ", prompt, re.DOTALL)[-1]
        assert re.findall(r"text\.slice\((\d+),", prompt)[-1] == str(len(head))
        assert len(prompt) < 4096 * 2


@pytest.mark.parametrize("budget", [{"max_tokens": 6000}, {"max_cost": 0.06}])
async def test_a_small_budget_gets_a_short_log_and_its_answer(sample, budget):
    assert (await shown(sample, "x" * 60_000, window=1_000_000, **budget)).count("x") == 8000


@pytest.mark.parametrize("size", [500, 40_000])
async def test_the_setting_wins_over_the_default(sample, size):
    sample.write("axon.toml", f"[limits]\nlog_characters = {size}\n")
    assert (await shown(sample, "x" * 60_000)).count("x") == size


@pytest.mark.parametrize("value", ["0", "true", "64001", '"all"'])
async def test_a_setting_out_of_range_is_refused(sample, value):
    sample.write("axon.toml", f"[limits]\nlog_characters = {value}\n")
    with pytest.raises(axon.ConfigError, match=r"limits\.log_characters"):
        await sample.app().request("Hi.")


async def test_a_run_resumes_under_another_setting(sample):
    sample.pages["file"] = FILE
    sample.declare("agent A { tools: [read]  max_iterations: 1  on_stuck: hibernate }")
    sample.write("axon.toml", "[limits]\nlog_characters = 500\n")
    run = await sample.app(READ).run("A", "Read the file.", output=int)
    sample.write("axon.toml", "")
    sample.pages.clear()
    run = await sample.app(answer("const result = text.length")).resume(run.id, max_iterations=2)
    assert run.result() == len(FILE)
    assert FILE in sample.last_told
