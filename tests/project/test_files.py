import pytest

from axon import ProjectError
from axon.memory import Namespace
from axon.project.config import read_config
from axon.project.project import Project
from axon.project.sources import Sources


async def test_files_as_windows_saves_them_give_the_same_result(sample):
    sample.write("axon.toml", '\ufeff# Grüße\r\n\r\ncurrency = "EUR"\r\n')
    sample.declare('\ufeff# Grüße\r\n\r\nagent A {\r\n\tgoal: "Say\r\n你好"\r\n}\r\n')
    app = sample.app("你好")
    assert (await app.run("A")).output == "你好"
    assert "Say\n你好" in sample.told
    assert app.project.config.currency == "EUR"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
async def test_another_encoding_is_named_as_the_cause(sample, encoding):
    sample.write("a.axon", 'agent A { goal: "Grüße" }'.encode(encoding))
    with pytest.raises(ProjectError, match=r"a.axon is not UTF-8"):
        await sample.app().run("A")


def test_declarations_are_found_in_folders_but_not_in_dependencies_or_other_projects(sample):
    for path in ("a.axon", "x/y/z/b.axon", ".hidden/c.axon", "node_modules/d.axon", "env/e.axon", "other/f.axon"):
        sample.write(path, "")
    sample.write("env/pyvenv.cfg", "")
    sample.write("other/axon.toml", "")
    assert list(Sources(sample.root).read()) == ["a.axon", "x/y/z/b.axon"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('modle = "local:"', "Did you mean `model`"),
        ("model = “local:”", "straight quotes"),
        ("model = local:", "straight quotes"),
        ('model =\u00a0"local:"', r"line 1.*invisible character, U\+00A0"),
        ('model = "a"\nmodel = "b"\n', "given twice"),
        ("// the model", "starts with #"),
        ('model: "local:"', "key = value"),
        ("production = True", "true or false"),
        ("[prices.m]\ninput = 0,20", "line 2.*decimal point"),
        ("[prices.m]\ninput = $3", "no currency sign"),
        ('[grants]\nread = ["data\\sales"]', "single quotes"),
        ("[prices.openai:gpt-5]", "colon or a dot"),
        ("model = 5", "`model`"),
        ('currency = ""', "`currency`"),
        ("window = 0", "`window`"),
        ("window = true", "`window`: .* a number"),
        ("[limits]\nseconds = true", "`limits.seconds`: .* a number"),
        ("[spending]\ndaily = true", "`spending.daily`"),
        ("[prices.m]\ninput = -1\noutput = 1", "prices.m.input"),
        ("[prices.m]\ninput = nan\noutput = 1", "prices.m.input"),
        ("[prices.m]\ninput = 1", "prices.m.output"),
        ("[prices.m]\ninput = 1\noutput = 1\nproduction = true", "at the top"),
        ("[options]\nproduction = true", "at the top"),
        ('[mcp.shop]\ncommand = "python3 shop.py"', "must be a list"),
        ('[mcp.shop]\ncommand = ["uvx"]\nargs = ["shop"]', "the program and its arguments"),
        ('[mcp.shop]\ncommand = ["shop"]\nenv = { PORT = 80 }', "env.PORT` must be text, in quotes"),
        ('[mcp.shop]\ncommand = ["shop"]\ncwd = "gone"', "cwd` names no folder"),
        ('[mcp.my-shop]\ncommand = ["shop"]', "axon.toml: `my-shop` cannot name"),
        ("[mcp.shop]", "either command"),
        ('[grants]\nreed = ["x"]', "Did you mean `read`"),
        ("[scans.nonsense]", "names no scan"),
    ],
)
def test_a_bad_setting_is_named(sample, text, complaint):
    sample.write("axon.toml", text)
    with pytest.raises(ProjectError, match=complaint):
        read_config(sample.root)


async def test_a_scripts_limits_come_from_the_settings(sample):
    from axon.testing import answer

    sample.write("axon.toml", "[limits]\nseconds = 0.3")
    app = sample.app(answer("while (Date.now()) {}\nconst result = 0"), answer("const result = 1"))
    assert await app.request("go", output="number") == 1
    assert "0.3" in sample.last_told


async def test_a_variable_that_a_server_needs_is_named(sample):
    sample.write("axon.toml", '[mcp.shop]\ncommand = ["true"]\nenv = { KEY = "${AXON_NO_SUCH_KEY}" }')
    with pytest.raises(ProjectError, match="AXON_NO_SUCH_KEY"):
        await sample.app().request("go")


async def test_a_model_file_in_the_settings_is_found_from_the_projects_folder(sample):
    sample.write("axon.toml", 'embedding_model = "models/a"\n[scans.toxicity]\nclassifier = "models/a"')
    for name in ("model.onnx", "tokenizer.json"):
        sample.write(f"models/a/{name}", "junk")
    project = Project(sample.root)
    with pytest.raises(ProjectError, match="Cannot load the model"):
        await project.memories.prepare(Namespace("Notes", "default", "", "semantic"))
    assert project._detector("toxicity").classifier == str(project.root / "models/a")
    await project.close()


def test_a_local_model_in_the_settings_is_found_from_the_projects_folder(sample, monkeypatch):
    monkeypatch.delenv("AXON_MODEL", raising=False)
    sample.write("axon.toml", 'model = "local:models/a.gguf"')
    sample.write("models/a.gguf", "junk")
    assert Project(sample.root).models.choose().model.name == "local:models/a.gguf"


@pytest.mark.parametrize("name", ["menu.ts", "_helper.ts"])
async def test_a_typescript_tool_in_another_encoding_is_refused_and_not_garbled(sample, name):
    sample.write("src/tools/a.ts", "export const one = () => 1")
    sample.write(f"src/tools/{name}", 'export const place = () => "café"'.encode("cp1252"))
    with pytest.raises(ProjectError, match=f"{name} is not UTF-8"):
        await sample.app().request("go")


@pytest.mark.parametrize("name", ["gpt-5", "OpenAI:GPT-5"])
async def test_a_price_that_misses_its_models_name_does_not_give_way_to_the_listed_one(sample, name):
    sample.write("axon.toml", f'[prices."{name}"]\ninput = 1000\noutput = 1000')
    sample.serve("hello")
    done = sample.command("request", "go", "--model", "openai:gpt-5", "--max-cost", "1", status=2)
    assert 'Write [prices."openai:gpt-5"]' in done.stderr


def test_dollars_in_lower_case_keep_the_listed_prices(sample):
    sample.write("axon.toml", 'currency = "usd"')
    assert read_config(sample.root).currency == "USD"
