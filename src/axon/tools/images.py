"""The images that go into and come out of one call of a tool. The call's JSON holds only their handles."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

from axon.images import Image, handle_of, handles_in, ids_in
from axon.values import Json

FindImage: TypeAlias = Callable[[str], Awaitable[Image | None]]
"""Gives the image with an id, if the run or the request has it."""

HOW_TO_SEE = "To see it, give it to console.log. To have a model judge it, give it to ask as data."
"""What the declaration of a tool says of an image."""


class CallImages:
    """The images that one call can reach, and those that it has made handles for."""

    def __init__(self, find: FindImage) -> None:
        self.find = find
        self.given: dict[str, Image] = {}
        self.made: dict[str, Image] = {}

    def made_for(self, result: Json) -> list[Image]:
        """The images that the call's result names."""
        if not self.made:
            return []
        return [self.made[id] for id in ids_in(json.dumps(result)) if id in self.made]


_current: ContextVar[CallImages | None] = ContextVar("axon_images", default=None)


@contextmanager
def images_from(find: FindImage) -> Iterator[CallImages]:
    """Lets the tools that are called inside reach the images that `find` gives, and no others."""
    images = CallImages(find)
    token = _current.set(images)
    try:
        yield images
    finally:
        _current.reset(token)


async def fetch_images(arguments: list[Json]) -> None:
    """Reads the images whose handles the arguments hold, for `given_image`, which cannot wait."""
    if images := _current.get():
        for id in handles_in(arguments):
            if id not in images.given and (image := await images.find(id)):
                images.given[id] = image


def given_image(id: str) -> Image:
    """The image for a handle among a call's arguments. Raises `ValueError` if the run has none with this id."""
    images = _current.get()
    if images is None or id not in images.given:
        raise ValueError("no tool has returned this image here")
    return images.given[id]


def new_handle(image: Image) -> Json:
    """The handle for an image in a call's result. Raises `ValueError` outside a call, where nothing would store it."""
    images = _current.get()
    if images is None:
        raise ValueError("only a tool's result can hold an image; give others as attachments")
    images.made[image.id] = image
    return handle_of(image)
