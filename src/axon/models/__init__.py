"""Language models, whoever serves them, behind the one base class `Model`.

A model makes exactly one call when it is asked, and says what was billed. Retries and budgets belong to the gate.

    model.py        `Model`, and the messages, replies and faults that pass through it
    providers.py    `PROVIDERS`, the table that leads from a name such as `openai:gpt-6.2-sol` to a model
    settings.py     what a project may say about a model
    prices.py       what tokens cost; price_list.py has the listed prices
    attachments.py  images and PDFs
    hosted.py       `HostedModel`, the base of a model behind an HTTP API; it is built from
                    endpoint.py, clients.py, replies.py and faults.py
    stop_reasons.py, output_limits.py, reasoning.py    what providers' stop reasons, errors and options mean
    counting.py, truncation.py    counts of a prompt by compatible servers, and prompts that a server cut
    openai.py, anthropic.py    the providers whose APIs Axon speaks itself; openai_*.py hold OpenAI's two
                    formats, their usage, and what is known about its models
    claude.py       what holds for Claude at any provider
    cloud/          Gemini, Vertex and Bedrock, through Pydantic AI
    local/          models on this machine

To add a provider:

1. Write a module here with a subclass of `Model` that takes a `ModelSpec`.
   - If Pydantic AI speaks its API, subclass `CloudModel`, as cloud/bedrock.py does. You sign in, turn off the
     SDK's retries, and add the provider's finish reasons to cloud/exchange.py.
   - To speak an HTTP API, subclass `HostedModel` and `ReplyReader`, as anthropic.py does. You write the request and
     read the reply; keys, connections, streaming and the sorting of errors are done for you.
   - To wrap another library or a process, subclass `Model` itself, as local/model.py does. Turn off the library's
     retries, and raise `ProviderFault` for a failed call.
   Import any SDK inside the method that needs it: opening a model must stay fast.
2. Add a row to `PROVIDERS`. `open_model` and its error message read that table.
3. Describe the provider in docs/models.md. Teach a `CloudModel`'s format to tests/models/cloud_server.py.
   Teach a `HostedModel`'s to tests/provider.py, and add it to the `spec` fixture in tests/models/conftest.py,
   which runs the tests that all hosted models must pass.

A server that speaks OpenAI's or Anthropic's API needs no provider of its own, only a base URL.
Nor does a model that only one project uses: that project subclasses `Model`.
"""

from axon.models.attachments import attach
from axon.models.model import Attachment, Completion, Message, Model, ProviderFault
from axon.models.prices import Price, Rates, Tokens
from axon.models.providers import open_model
from axon.models.settings import ModelSettings

__all__ = [
    "Attachment",
    "Completion",
    "Message",
    "Model",
    "ModelSettings",
    "Price",
    "ProviderFault",
    "Rates",
    "Tokens",
    "attach",
    "open_model",
]
