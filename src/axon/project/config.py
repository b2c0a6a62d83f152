"""What `axon.toml` may say."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Gt, MinLen

from axon.capsule import ScriptLimits
from axon.errors import ProjectError
from axon.models.prices import Rates
from axon.project.files import read_text
from axon.shields.findings import SCANS
from axon.suggestions import closest
from axon.tools.declarations import check_namespace
from axon.tools.grants import Grants

FILE = "axon.toml"

_UNKNOWN = "unexpected_keyword_argument"
_SLIPS = {
    r"^\s*(```|//|;)": "A comment starts with #.",
    r"^\s*[\w.]+\s*:": "Write key = value.",
    r"=\s*(True|TRUE|False|FALSE|yes|no)\b": "Write true or false.",
    r"=\s*\d+,\d": "A number has a decimal point and no comma, as in 1.50 or 32000.",
    r"=\s*[$€£]\d": "An amount has no currency sign.",
    r"\\": "A backslash needs single quotes around its text.",
    r"^\s*\[": 'A name with a colon or a dot needs straight quotes, as in [prices."openai:gpt-5"].',
    r"=": 'Text needs straight quotes, as in model = "local:".',
}
_Size = Annotated[int, Gt(0)]
_Rate = Annotated[Decimal, Ge(0)]


@dataclass(frozen=True)
class McpSettings:
    command: tuple[str, ...] = ()
    url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "."


@dataclass(frozen=True)
class ScanSettings:
    classifier: str | None = None
    labels: tuple[str, ...] = ()
    judge: bool = False
    function: str | None = None


@dataclass(frozen=True)
class _Prices:
    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None


@dataclass(frozen=True)
class _Limits:
    seconds: Annotated[float, Gt(0)] = ScriptLimits().seconds
    megabytes: Annotated[int, Ge(64)] = ScriptLimits().megabytes


@dataclass(frozen=True)
class Config:
    model: str | None = None
    window: _Size | None = None
    max_output: _Size | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    prices: Mapping[str, _Prices] = field(default_factory=dict)
    currency: Annotated[str, MinLen(1)] = "USD"
    production: bool = False
    embedding_model: str | None = None
    mcp: Mapping[str, McpSettings] = field(default_factory=dict)
    grants: Grants = field(default_factory=Grants)
    limits: _Limits = field(default_factory=_Limits)
    scans: Mapping[str, ScanSettings] = field(default_factory=dict)

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    @property
    def rates(self) -> dict[str, Rates]:
        return {name: Rates(**vars(prices)) for name, prices in self.prices.items()}

    def check_price(self, model: str) -> None:
        """A price that just misses its model's name would give way to the listed one, and budgets would count that."""
        for name in () if model in self.prices else self.prices:
            if name.casefold() in (model.casefold(), model.partition(":")[2].casefold()):
                raise ProjectError(f'{FILE}: [prices."{name}"] does not price {model}. Write [prices."{model}"].')


def read_config(root: Path) -> Config:
    if not (root / FILE).exists():
        return Config()
    from pydantic import TypeAdapter, ValidationError

    text = read_text(root / FILE)
    try:
        config = TypeAdapter(Config).validate_python(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ProjectError(f"{FILE}: {error}. {_syntax_advice(text, str(error))}".rstrip()) from None
    except ValidationError as error:
        complaints = (_complaint(fault["type"], fault["loc"], fault["msg"]) for fault in error.errors())
        raise ProjectError("\n".join(dict.fromkeys(complaints))) from None
    for name in config.options.keys() & Config.__dataclass_fields__.keys():
        raise ProjectError(_complaint(_UNKNOWN, ("options", name), ""))
    for name, server in config.mcp.items():
        check_namespace(name, Path(FILE))
        if not (root / server.cwd).is_dir():
            raise ProjectError(f"{FILE}: `mcp.{name}.cwd` names no folder: {root / server.cwd}.")
        if bool(server.command) == bool(server.url):
            raise ProjectError(f'{FILE}: [mcp.{name}] needs either command = ["program", …] or url = "…".')
    for name in config.scans.keys() - set(SCANS):
        raise ProjectError(f"{FILE}: [scans.{name}] names no scan. The scans are {', '.join(SCANS)}.")
    return replace(config, currency="USD") if config.currency.upper() == "USD" else config


def _syntax_advice(text: str, error: str) -> str:
    """Names the cause without quoting the line, which may hold a key."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    if error.startswith("Cannot "):
        return "It is given twice."
    if unseen := next((letter for letter in line if not letter.isprintable() and letter != "\t"), None):
        return f"The line has an invisible character, U+{ord(unseen):04X}. Type it again."
    return next((advice for pattern, advice in _SLIPS.items() if re.search(pattern, line)), "")


def _complaint(kind: str, place: tuple[int | str, ...], message: str) -> str:
    key = ".".join(map(str, place))
    if len(place) == 3 and place[0] == "mcp" and place[2] in ("command", "args") and kind in ("tuple_type", _UNKNOWN):
        return f'{FILE}: `mcp.{place[1]}.command` must be a list of the program and its arguments: ["uvx", "server"].'
    if kind == "string_type":
        return f"{FILE}: `{key}` must be text, in quotes."
    if kind == "tuple_type":
        return f'{FILE}: `{key}` must be a list, such as ["one", "two"].'
    if kind != _UNKNOWN:
        return f"{FILE}: `{key}`: {message}."
    if place[-1] in Config.__dataclass_fields__:
        return f"{FILE}: `{key}` is not a setting. Put `{place[-1]}` at the top, before the first [table]."
    tables = {"mcp": McpSettings, "scans": ScanSettings, "prices": _Prices, "limits": _Limits, "grants": Grants}
    known = [setting.name for setting in fields(tables[str(place[0])] if len(place) > 1 else Config)]
    close = closest(str(place[-1]), known)
    advice = f"Did you mean `{close}`?" if close else f"There are {', '.join(known)}."
    return f"{FILE}: `{key}` is not a setting. {advice}"


def expand_variables(text: str) -> str:
    """Fills in `${NAME}` from the environment, so that the file need hold no secret."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ProjectError(f"{FILE} uses the environment variable {found[1]}, which is not set.")
        return os.environ[found[1]]

    return re.sub(r"\$\{(\w+)\}", variable, text)
