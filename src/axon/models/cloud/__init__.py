"""The providers `gemini:`, `vertex:` and `bedrock:`. Pydantic AI, from the `cloud` extra, speaks their APIs.

    model.py      `CloudModel`, their base
    google.py     Gemini and Vertex: signing in, options and prices
    bedrock.py    the same for Bedrock
    exchange.py   messages in the library's types, and its response as a `Completion`
    faults.py     the library's errors as a `ProviderFault`

The last two import the library, which is slow, so they are first imported in `CloudModel.prepare`.
"""
