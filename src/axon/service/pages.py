"""The response for one page of a list, with the `Link` header that names the next page."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from fastapi import Request

from axon.service.schemas import AsciiJsonResponse


class _Listed(Protocol):
    def as_json(self) -> object: ...


T = TypeVar("T", bound=_Listed)


def page_response(
    request: Request, found: Sequence[T], limit: int, cursor: Callable[[T], Mapping[str, str | int]]
) -> AsciiJsonResponse:
    """Returns the first `limit` items. If more were `found`, the next page has the `cursor` of this page's last."""
    page = found[:limit]
    headers = None
    if len(found) > limit:
        url = request.url.include_query_params(**cursor(page[-1]))
        headers = {"Link": f'<{url.path}?{url.query}>; rel="next"'}
    return AsciiJsonResponse([item.as_json() for item in page], headers=headers)
