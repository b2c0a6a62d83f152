"""The system message: the rules for scripts, the tools, and what the caller has said of the model's role."""

from axon.engine import prompts
from axon.engine.catalogue import Catalogue
from axon.models.hints import Hints
from axon.models.model import Message


def system_message(catalogue: Catalogue, identity: str, *, date: str | None = None, is_typed: bool = False) -> Message:
    """The system message. The date comes last, so that a provider can cache the rest.

    For a typed task with tools, it has a second text with more examples, which only a small model is shown.
    """
    ending = identity
    if date:
        ending = prompts.join(identity, prompts.fill("date", date=date))
    if not catalogue.actions:
        return Message("system", prompts.join(prompts.fill("system"), ending))
    rules = prompts.fill("system_with_tools", tools=catalogue.shown)
    if catalogue.has_untrusted:
        return Message("system", prompts.join(rules, prompts.fill("untrusted"), ending))
    if not is_typed:
        return Message("system", prompts.join(rules, ending))
    examples = prompts.fill("small_system", tools=catalogue.shown)
    return Message("system", prompts.join(rules, ending), hints=Hints(text=prompts.join(examples, ending)))
