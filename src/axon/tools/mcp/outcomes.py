"""Reads a server's reply to a call: its value, or whether the tool did nothing, failed or may have acted."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NoReturn

from axon.tools.checks import result_refused
from axon.tools.mcp.images import image_data, image_value
from axon.values import MAX_SAFE_INTEGER, MAX_VALUE_DEPTH, Json

REFUSAL_CODES = frozenset(
    {
        -32601,  # There is no such method or tool.
        -32602,  # The parameters are invalid.
        -32020,  # The HTTP headers do not match the body.
        -32022,  # The protocol version is not supported.
        -32042,  # The user has to visit a URL first.
    }
)
"""The JSON-RPC errors by which a server says that it did not run the tool.

-32700 and -32600 are not among them, because the SDK gives those codes to replies that it cannot read.
"""

UNAUTHORIZED_STATUSES = frozenset({HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN})
"""The HTTP statuses by which a server refuses the caller. The tool did not run, whatever the body says."""

_CLIENT_CLOSED_REQUEST = 499

# An SDK turns a tool's exception into text, so the wording is all that is left of its type.
_INTERRUPTED = re.compile(
    r"""
      (?<!\d) -3200[01] \b
    | timed [ _-]? out
    | time-?out (?:error|exception) | (?:read|write|connect|pool|socket|gateway|request|upstream) [ _]? time-?out
    | (?:due\ to|because\ of) \ (?:a\ )? timeout
    | timeout \ (?:of\ )? (?:\d+\ ?\w*\ )? (?:exceeded|expired|reached|occurred|after|while|waiting|awaiting|error)
    | (?:^|:\ |i/o\ ) timeout \W* $
    | deadline [ _]? exceeded | context\ canceled
    | (?:operation|request) \ (?:was\ )? aborted | AbortError
    | connection [ _]? (?:was\ |is\ )? (?:reset|closed|lost|aborted|refused|terminated|broken|error)
    | (?:lost|closed) \ (?:the\ )? connection | connection\ attempts\ failed
    | (?:server|remote) [ ]? disconnected | broken [ ]? pipe | socket\ hang\ up | other\ side\ closed
    | unexpected [ ]? eof | \b (?:ReadError|WriteError|RemoteProtocolError|IncompleteRead) \b
    | fetch\ failed | failed\ to\ fetch | error\ sending\ request | network [ ]? error | bad\ gateway
    | \b (?:HTTP|status|code|error) \W{1,3} (?:408|502|504) \b
    | \b E (?:CONNRESET|CONNABORTED|CONNREFUSED|PIPE|NETRESET) \b
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
# The Python SDK withholds an exception's text from version 2 on, and before that a timeout's text was empty.
_CAUSE_WITHHELD = re.compile(r"(?:Error (?:executing|calling) tool [^:\s]+:?\s*)+")
# The SDKs check a result after the tool has run. The TypeScript SDK reports a bad one as -32602.
_RESULT_REFUSED = re.compile(
    r"Output validation error|Invalid structured content|but no structured content|Invalid tools/call result"
)


def is_refusal_status(status: int) -> bool:
    """Whether an HTTP error status says that the request was not carried out."""
    is_timeout = status in (HTTPStatus.REQUEST_TIMEOUT, _CLIENT_CLOSED_REQUEST)
    return status < HTTPStatus.INTERNAL_SERVER_ERROR and not is_timeout


def is_refusal_error(code: int, message: str) -> bool:
    """Whether a JSON-RPC error says that the tool did not run."""
    return code in REFUSAL_CODES and not _RESULT_REFUSED.search(message)


def leaves_doubt(text: str) -> bool:
    """Whether the text of an `isError` result leaves open that the tool did all of its work.

    It does if it tells of a timeout, a lost connection or a refused result, or withholds a cause that may be one.
    """
    return bool(_INTERRUPTED.search(text) or _RESULT_REFUSED.search(text) or _CAUSE_WITHHELD.fullmatch(text))


def result_value(result: Mapping[str, Any]) -> Json:
    """Returns the structured content of a result or, without that, its one block, a list of its blocks, or None."""
    structured: Json = result.get("structuredContent")
    if structured is not None:
        return structured
    values = [_block_value(block) for block in result.get("content", ())]
    if not values:
        return None
    if len(values) == 1:
        return values[0]
    return values


def error_text(result: Mapping[str, Any]) -> str:
    """Returns what a result that has `isError` says went wrong."""
    if text := "\n".join(block["text"] for block in result.get("content", ()) if block["type"] == "text"):
        return text
    if structured := result.get("structuredContent"):
        return json.dumps(structured, ensure_ascii=False)
    return "The tool failed, and did not say why."


def _block_value(block: Mapping[str, Any]) -> Json:
    if block["type"] == "text":
        return _parsed(block["text"])
    if (data := image_data(block)) is not None:
        return image_value(data)
    fields = {**block, **block.get("resource", {})}
    return {key: value for key, value in fields.items() if key not in ("resource", "annotations", "_meta")}


def _parsed(text: str) -> Json:
    """Returns the value of `text` if it is JSON that parses without loss, and otherwise the text itself."""
    try:
        value: Json = json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant)
    except ValueError:
        return text
    except RecursionError:
        raise result_refused(f"result is nested more than {MAX_VALUE_DEPTH} deep") from None
    # The version 1.10, the commit 12345e6 and a long id are valid JSON too, and would not survive as numbers.
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return text
    if isinstance(value, float) and repr(value) != text.strip():
        return text
    return value


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(word)
