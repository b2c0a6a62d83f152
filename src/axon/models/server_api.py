"""Requests to the routes that a compatible server has beside its chat API, such as `/tokenize`."""

from axon.models.clients import certificates
from axon.models.endpoint import Endpoint
from axon.values import Json

_TIMEOUT_SECONDS = 10


class ServerDown(Exception):
    """Nothing accepts a connection at the server's address."""


async def ask_server(endpoint: Endpoint, path: str, body: Json = None) -> dict[str, Json]:
    """The JSON object that the server gives for a GET of `path`, or for a POST if there is a body.

    `path` starts above the `/v1` of the endpoint's address. The object is empty for an error or any other response.
    Raises `ServerDown` if no connection can be made.
    """
    import httpx2

    assert endpoint.base_url
    base = httpx2.URL(endpoint.base_url)
    url = base.copy_with(path=base.path.rstrip("/").removesuffix("/v1") + path)
    method = "GET" if body is None else "POST"
    headers = endpoint.request_headers()
    try:
        async with httpx2.AsyncClient(headers=headers, verify=certificates(), timeout=_TIMEOUT_SECONDS) as http:
            response = await http.request(method, url, json=body)
        document = response.raise_for_status().json()
    except httpx2.ConnectError:
        raise ServerDown from None
    except (httpx2.HTTPError, ValueError):
        return {}
    if isinstance(document, dict):
        return document
    return {}
