"""Tells from a server's error whether the tool did nothing, failed, or may have acted."""

import re
from http import HTTPStatus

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
