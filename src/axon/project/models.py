"""`ProjectModels`, which leads from a choice such as `strong` or `PROVIDER:MODEL` to one of a project's models."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from axon.engine.binding import ModelBinding
from axon.errors import ConfigError
from axon.models import ModelSettings, open_model
from axon.models.model import Model, StandInModel
from axon.models.prices import Rates
from axon.models.providers import PROVIDERS
from axon.project.config import FILE, Config, expand_variables
from axon.suggestions import did_you_mean


class ProjectModels:
    """The models of one project. Each is opened when it is first used, with the keys that `environment` had.

    `default` overrides `AXON_MODEL` and the settings' `model`. `own` are the caller's models, by name.
    """

    def __init__(
        self,
        config: Config,
        root: Path,
        environment: Mapping[str, str],
        *,
        default: str | Model | None = None,
        own: Mapping[str, Model] | None = None,
    ) -> None:
        self._config = config
        self._rates = config.rates
        self._root = root
        self._environment = environment
        self._own = dict(own or {})
        self._override = default or environment.get("AXON_MODEL", "").strip()
        self._bindings: dict[str | None, ModelBinding] = {}
        for model in self._own.values():
            _require_model(model)
        if not isinstance(self._override, str):
            _require_model(self._override)

    def choose(self, choice: str | None = None) -> ModelBinding:
        """The model of this name or, for None, the default. A wrong name raises only when the model is used."""
        if isinstance(self._override, StandInModel) and choice not in self._own and not self.fault_of(choice):
            choice = None
        if choice is None and not isinstance(self._override, Model):
            choice = self._default_name
        if choice not in self._bindings:
            self._bindings.setdefault(choice, self._bind(choice))
        return self._bindings[choice]

    def fault_of(self, choice: str | None) -> str | None:
        """How to mend a choice that names no model, or None if it names one."""
        names = [*self._config.models, *self._own]
        if choice is None or choice in names:
            return None
        provider, colon, model = choice.partition(":")
        if not colon:
            return did_you_mean(choice, names, otherwise=f"Add [models.{choice}] to {FILE}, or write PROVIDER:MODEL.")
        if provider not in PROVIDERS:
            return did_you_mean(provider, PROVIDERS, otherwise=f"The providers are {', '.join(PROVIDERS)}.")
        if not (model.strip() or PROVIDERS[provider].has_default_model):
            return "Name the model after the colon."
        return None

    def check_settings(self) -> None:
        """Raises `ConfigError` for a name or an option in `axon.toml` that cannot work. It needs no key."""
        config = self._config
        self._require_name(config.model)
        ModelSettings(config.window, config.max_output, config.options)
        for name, table in config.models.items():
            with _naming_table(name):
                table.settings()
                for choice in (table.model, *table.fallback):
                    self._require_name(choice)

    def _require_name(self, choice: str | None) -> None:
        if choice and (advice := self.fault_of(choice)):
            raise ConfigError(f"There is no model named {choice!r}. {advice}")

    @property
    def _default_name(self) -> str:
        if isinstance(self._override, str) and self._override:
            return self._override.strip()
        return (self._config.model or "").strip()

    def _bind(self, choice: str | None) -> ModelBinding:
        config = self._config
        table = config.models.get(choice or "")
        fallback_names = table.fallback if table else ()
        bind = partial(ModelBinding, rates_of=partial(self._rates_of, choice), currency=config.currency)
        bind = partial(bind, fallbacks=lambda: [self.choose(name) for name in fallback_names])
        if choice is None:
            override = self._override
            assert isinstance(override, Model)
            return bind(lambda: override, call_size=config.max_output)
        if own := self._own.get(choice):
            return bind(lambda: own)
        if table:
            return bind(partial(self._open_named, choice), call_size=table.max_output)
        if choice in (self._default_name, config.model):
            return bind(partial(self._open_default, choice), call_size=config.max_output)
        return bind(partial(self._open, choice, ModelSettings(), self._root))

    def _open_named(self, name: str) -> Model:
        table = self._config.models[name]
        with _naming_table(name):
            if table.model is None:
                raise ConfigError('It needs model = "PROVIDER:MODEL", or its object in `Axon(models=…)`.')
            settings = table.settings()
            if table.base_url:
                base_url = expand_variables(table.base_url, self._environment).strip()
                if not base_url:  # With none, its key and its prompts would go to the provider's own server.
                    raise ConfigError("Its `base_url` is empty. Set the variable that it names.")
                settings = replace(settings, base_url=base_url)
            return self._open(table.model, settings, self._root)

    def _open_default(self, name: str) -> Model:
        """The model that the settings at the top of `axon.toml` are for."""
        config = self._config
        # A path that comes from the caller or the environment is relative to the current folder.
        folder = Path() if name == self._override else self._root
        return self._open(name, ModelSettings(config.window, config.max_output, config.options), folder)

    def _open(self, name: str, settings: ModelSettings, folder: Path) -> Model:
        if self._config.models or self._own:
            self._require_name(name)
        model = open_model(name, settings, folder, self._environment)
        self._config.check_price(model.name)
        return model

    def _rates_of(self, choice: str | None, model: Model) -> Rates | None:
        return self._rates.get(choice or "") or self._rates.get(model.name)


@contextmanager
def _naming_table(name: str) -> Iterator[None]:
    """Adds to a `ConfigError` the table that it is about."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{FILE}: [models.{name}]: {error}") from None


def _require_model(model: object) -> None:
    if not isinstance(model, Model) or not isinstance(getattr(model, "name", None), str):
        raise ConfigError(f"{type(model).__name__} is not a model. Subclass axon.Model, and give it a `name`.")
