"""The settings that `axon.toml` may hold, and the messages for a mistake in it."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, MinLen

from axon.capsule import ScriptLimits
from axon.capsule.messages import MAX_LOG_CHARACTERS
from axon.errors import ConfigError
from axon.journal.spending import SpendingLimits
from axon.models.prices import Rates
from axon.models.settings import ModelSettings
from axon.project.files import read_text
from axon.shields.findings import SCANS
from axon.suggestions import did_you_mean
from axon.tools.declarations import check_namespace
from axon.tools.grants import Grants

FILE = "axon.toml"

VARIABLE = re.compile(r"\$\{(\w+)\}")
"""`${NAME}` in a setting, which stands for that environment variable."""

_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_LOOPBACK_URL = re.compile(r"http://(?:127\.0\.0\.1|localhost|\[::1\]):(?P<port>[0-9]{1,5})(?:/[\w./~-]*)?")
_HIGHEST_PORT = 65535

_UNKNOWN_KEY = "unexpected_keyword_argument"
"""The type of pydantic's error for a key that is no setting."""

_SYNTAX_ADVICE = {
    r"^\s*(```|//|;)": "A comment starts with #.",
    r"^\s*[\w.]+\s*:": "Write key = value.",
    r"=\s*(True|TRUE|False|FALSE|yes|no)\b": "Write true or false.",
    r"=\s*\d+,\d": "A number has a decimal point and no comma, as in 1.50 or 32000.",
    r"=\s*[$€£]\d": "An amount has no currency sign.",
    r"\\": "A backslash needs single quotes around its text.",
    r"^\s*\[": 'A name with a colon or a dot needs straight quotes, as in [prices."openai:gpt-6.2-sol"].',
    r"=": 'Text needs straight quotes, as in model = "local:".',
}
"""The advice for a line that is not TOML, by a pattern that the line matches. The first match counts."""


class _NotBoolean:
    """The annotation of a number that refuses `true`, which pydantic would read as 1."""

    def __get_pydantic_core_schema__(self, source: type, handler: Callable[[type], Any]) -> object:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self._check, handler(source))

    @staticmethod
    def _check(value: object) -> object:
        from pydantic_core import PydanticCustomError

        if isinstance(value, bool):
            raise PydanticCustomError("number_type", "Input should be a number")
        return value


_Size = Annotated[int, Gt(0), _NotBoolean()]
_Rate = Annotated[Decimal, Ge(0)]


@dataclass(frozen=True)
class OAuthSettings:
    """A table `[mcp.NAME.oauth]`: what `axon login` cannot learn from the server itself."""

    client_id: str | None = None
    issuer: str | None = None
    client_secret_env: str | None = None
    scopes: tuple[str, ...] | None = None
    redirect_uri: str | None = None


@dataclass(frozen=True)
class McpSettings:
    """A table `[mcp.NAME]`: the command that starts an MCP server, or the URL at which it is reached."""

    command: tuple[str, ...] = ()
    url: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "."
    oauth: OAuthSettings | None = None
    untrusted: bool = False


@dataclass(frozen=True)
class ScanSettings:
    """A table `[scans.NAME]`: the detectors that a scan uses besides its built-in rules."""

    classifier: str | None = None
    labels: tuple[str, ...] = ()
    judge: bool = False
    function: str | None = None


@dataclass(frozen=True)
class NotifySettings:
    """The table `[notify]`: where notices are posted, and the variable that holds the secret that signs them."""

    url: str = field(repr=False)
    secret_env: str


@dataclass(frozen=True)
class _NamedModel:
    """A table `[models.NAME]`: a model, where it is served, and the names of those that stand in for it."""

    model: str | None = None
    """`PROVIDER:MODEL`. It is left out only for a model that the caller gives in Python, under this name."""
    fallback: tuple[str, ...] = ()
    base_url: Annotated[str, MinLen(1)] | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses"] | None = None
    window: _Size | None = None
    max_output: _Size | None = None
    images: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)

    def settings(self) -> ModelSettings:
        """What the model's provider is given. Raises `ConfigError` for a setting that is refused."""
        return ModelSettings(
            window=self.window,
            max_output=self.max_output,
            options=self.options,
            base_url=self.base_url,
            api_key_env=self.api_key_env,
            api=self.api,
            images=self.images,
        )


@dataclass(frozen=True)
class _Spending:
    """The table `[spending]`: the most that all runs and requests together may cost."""

    daily: _Rate | None = None
    monthly: _Rate | None = None
    tenant_monthly: _Rate | None = None


@dataclass(frozen=True)
class _Prices:
    """A table `[prices."MODEL"]`: what a million tokens of each kind cost."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None


@dataclass(frozen=True)
class _Limits:
    """The table `[limits]`: the time and the memory that one script may use, and how much of its log is shown."""

    seconds: Annotated[float, Gt(0), _NotBoolean()] = ScriptLimits().seconds
    megabytes: Annotated[int, Ge(64)] = ScriptLimits().megabytes
    log_characters: Annotated[int, Ge(100), Le(MAX_LOG_CHARACTERS)] | None = None


@dataclass(frozen=True)
class Config:
    """A project's settings, as `axon.toml` gives them. Each field is a key or a table of that file."""

    app: str | None = None
    model: str | None = None
    window: _Size | None = None
    max_output: _Size | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    models: Mapping[str, _NamedModel] = field(default_factory=dict)
    prices: Mapping[str, _Prices] = field(default_factory=dict)
    spending: _Spending = field(default_factory=_Spending)
    currency: Annotated[str, MinLen(1)] = "USD"
    production: bool = False
    embedding_model: str | None = None
    mcp: Mapping[str, McpSettings] = field(default_factory=dict)
    grants: Grants = field(default_factory=Grants)
    limits: _Limits = field(default_factory=_Limits)
    scans: Mapping[str, ScanSettings] = field(default_factory=dict)
    notify: NotifySettings | None = None

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    @property
    def rates(self) -> dict[str, Rates]:
        """The prices that the project sets, by the name of the model."""
        return {name: Rates(**vars(prices)) for name, prices in self.prices.items()}

    @property
    def spending_limits(self) -> SpendingLimits:
        """The limits of the table `[spending]`."""
        return SpendingLimits(**vars(self.spending))

    def check_price(self, model: str) -> None:
        """Raises if a price was meant for this model, but just misses its name.

        Such a price would give way to the listed one, and budgets would count that.
        """
        if model in self.prices:
            return
        _, _, without_provider = model.partition(":")
        for name in self.prices.keys() - self.models.keys():
            if name.casefold() in (model.casefold(), without_provider.casefold()):
                raise ConfigError(f'{FILE}: [prices."{name}"] does not price {model}. Write [prices."{model}"].')


_TABLES = {
    "models": _NamedModel,
    "spending": _Spending,
    "mcp": McpSettings,
    "scans": ScanSettings,
    "prices": _Prices,
    "limits": _Limits,
    "grants": Grants,
    "notify": NotifySettings,
}
_TOP_LEVEL_KEYS = [setting.name for setting in fields(Config)]
_OAUTH_KEYS = [setting.name for setting in fields(OAuthSettings)]

_Key = tuple[int | str, ...]
"""The path to a value in the file, such as `("mcp", "files", "command")`."""


def read_config(root: Path) -> Config:
    """Returns the settings of the project at `root`, which are the defaults if it has no `axon.toml`."""
    if not (root / FILE).exists():
        return Config()
    config = _parse(read_text(root / FILE, ConfigError))
    for name in config.options:
        if name in _TOP_LEVEL_KEYS:
            raise ConfigError(_describe_unknown_key(("options", name)))
    _check_models(config)
    for name, server in config.mcp.items():
        _check_server(root, name, server)
    for name in config.scans:
        if name not in SCANS:
            raise ConfigError(f"{FILE}: [scans.{name}] names no scan. The scans are {', '.join(SCANS)}.")
    if config.notify and not _VARIABLE_NAME.fullmatch(config.notify.secret_env):
        # The value is not quoted, since it may be the secret itself.
        raise ConfigError(f'{FILE}: `notify.secret_env` takes the name of a variable, in capitals: "NOTIFY_SECRET".')
    if config.currency.upper() == "USD":
        return replace(config, currency="USD")
    return config


def _parse(text: str) -> Config:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Config).validate_python(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{FILE}: {error}. {_syntax_advice(text, str(error))}".rstrip()) from None
    except ValidationError as error:
        messages = (_describe_fault(fault["type"], fault["loc"], fault["msg"]) for fault in error.errors())
        raise ConfigError("\n".join(dict.fromkeys(messages))) from None


def _check_models(config: Config) -> None:
    for name, table in config.models.items():
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ConfigError(f"{FILE}: {name!r} cannot name a model. Use letters, digits, `_`, `-` and `.`.")
        if table.model is not None and ":" not in table.model:
            raise ConfigError(f'{FILE}: `models.{name}.model` names a provider and a model, as in "local:".')
        if table.model is None and table != _NamedModel(fallback=table.fallback):
            raise ConfigError(f'{FILE}: [models.{name}] needs model = "PROVIDER:MODEL", or may hold only `fallback`.')
        for priced in config.prices.keys() - config.models.keys():
            if priced.casefold() == name.casefold():
                raise ConfigError(f"{FILE}: [prices.{priced}] does not price {name}. Write [prices.{name}].")
        if name in table.fallback:
            raise ConfigError(f"{FILE}: [models.{name}] has itself as its fallback. Name another model.")
        for key in table.options.keys() & {setting.name for setting in fields(table)}:
            raise ConfigError(f"{FILE}: `models.{name}.options.{key}` is not an option. Put it under [models.{name}].")
    if config.model in config.models:
        for key in ("window", "max_output", "options"):
            if getattr(config, key):
                raise ConfigError(f"{FILE}: `{key}` at the top has no effect. Put it in [models.{config.model}].")


def _check_server(root: Path, name: str, server: McpSettings) -> None:
    check_namespace(name, Path(FILE))
    if not (root / server.cwd).is_dir():
        raise ConfigError(f"{FILE}: `mcp.{name}.cwd` names no folder: {root / server.cwd}.")
    if bool(server.command) == bool(server.url):
        raise ConfigError(f'{FILE}: [mcp.{name}] needs either command = ["program", …] or url = "…".')
    if server.oauth and server.command:
        raise ConfigError(f"{FILE}: [mcp.{name}.oauth] is only for a server with a `url`.")
    if server.oauth:
        _check_oauth(f"mcp.{name}.oauth", server.oauth)


def _check_oauth(table: str, oauth: OAuthSettings) -> None:
    if oauth.client_id is None and (oauth.issuer is not None or oauth.client_secret_env is not None):
        raise ConfigError(f"{FILE}: [{table}] needs the `client_id` that its `issuer` or its secret belongs to.")
    if oauth.client_id is not None and oauth.issuer is None:
        raise ConfigError(
            f"{FILE}: [{table}] needs `issuer`, the URL of the authorization server that the client is registered with."
        )
    if oauth.client_secret_env is not None and not _VARIABLE_NAME.fullmatch(oauth.client_secret_env):
        # The value is not quoted, since it may be the secret itself.
        raise ConfigError(f"{FILE}: `{table}.client_secret_env` takes the name of a variable, in capitals.")
    if oauth.redirect_uri is not None:
        found = _LOOPBACK_URL.fullmatch(oauth.redirect_uri)
        if not found or int(found["port"]) > _HIGHEST_PORT:
            raise ConfigError(
                f"{FILE}: `{table}.redirect_uri` must be on this machine and have a port, "
                'as in "http://127.0.0.1:8421/callback".'
            )


def _syntax_advice(text: str, error: str) -> str:
    """Names the cause of a syntax error without quoting the line, which may hold a key.

    `tomllib` gives the kind and the line of an error only in its message.
    """
    if error.startswith("Cannot "):
        return "It is given twice."
    lines = text.split("\n")
    line = lines[-1]
    if number := re.search(r"at line (\d+)", error):
        line = lines[int(number[1]) - 1]
    for character in line:
        if not character.isprintable() and character != "\t":
            return f"The line has an invisible character, U+{ord(character):04X}. Type it again."
    for pattern, advice in _SYNTAX_ADVICE.items():
        if re.search(pattern, line):
            return advice
    return ""


def _describe_fault(kind: str, key: _Key, message: str) -> str:
    """Returns the message for one of pydantic's errors, whose type is `kind`."""
    match key:
        case ("mcp", name, "command" | "args") if kind in ("tuple_type", _UNKNOWN_KEY):
            return f'{FILE}: `mcp.{name}.command` must be a list of the program and its arguments: ["uvx", "server"].'
        case ("models", name, "api_key" | "key") if kind == _UNKNOWN_KEY:
            return f"{FILE}: [models.{name}] must hold no key. Set a variable to it, and name that in `api_key_env`."
        case ("mcp", name, "oauth", "client_secret") if kind == _UNKNOWN_KEY:
            return (
                f"{FILE}: [mcp.{name}.oauth] must hold no secret. "
                "Set a variable to it, and name that in `client_secret_env`."
            )
        case ("mcp", name, setting) if kind == _UNKNOWN_KEY and setting in _OAUTH_KEYS:
            return f"{FILE}: `{_dotted(key)}` is not a setting. Put `{setting}` under [mcp.{name}.oauth]."
        case ("notify", "secret") if kind == _UNKNOWN_KEY:
            return f"{FILE}: [notify] must hold no secret. Set a variable to it, and name that in `secret_env`."
        case ("notify", name) if kind == "missing":
            return f"{FILE}: [notify] needs `{name}`."
        case ("models", name, rest) if kind == _UNKNOWN_KEY and str(rest)[:1].isdigit():
            return f'{FILE}: a name with a dot needs quotes, as in [models."{name}.{rest}"].'
    if kind in ("dataclass_type", "dict_type"):
        return f"{FILE}: `{_dotted(key)}` must be a table. Write [{_dotted(key)}], with its settings below it."
    if kind == "string_type":
        return f"{FILE}: `{_dotted(key)}` must be text, in quotes."
    if kind == "tuple_type":
        return f'{FILE}: `{_dotted(key)}` must be a list, such as ["one", "two"].'
    if kind == _UNKNOWN_KEY:
        return _describe_unknown_key(key)
    return f"{FILE}: `{_dotted(key)}`: {message}."


def _describe_unknown_key(key: _Key) -> str:
    name = str(key[-1])
    if len(key) == 1 and name in {setting.name for setting in fields(_NamedModel)}:
        advice = f"Put `{name}` in a table [models.NAME]."
    elif name in _TOP_LEVEL_KEYS:
        advice = f"Put `{name}` at the top, before the first [table]."
    else:
        known = _TOP_LEVEL_KEYS
        if key[0] == "mcp" and key[2:-1] == ("oauth",):
            known = _OAUTH_KEYS
        elif len(key) > 1:
            known = [setting.name for setting in fields(_TABLES[str(key[0])])]
        advice = did_you_mean(name, known, otherwise=f"There are {', '.join(known)}.")
    return f"{FILE}: `{_dotted(key)}` is not a setting. {advice}"


def _dotted(key: _Key) -> str:
    return ".".join(str(part) for part in key)


def expand_variables(text: str, environment: Mapping[str, str] = os.environ) -> str:
    """Returns the text with each `${NAME}` filled in from the environment, so that the file need hold no secret."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in environment:
            raise ConfigError(f"{FILE} uses the environment variable {found[1]}, which is not set.")
        return environment[found[1]]

    return VARIABLE.sub(variable, text)
