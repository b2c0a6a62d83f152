"""Which of the images that a conversation names go into a prompt, and what the model is told of the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from axon.engine import prompts
from axon.engine.log import EventLog
from axon.errors import StorageError
from axon.images import MAX_FILE_BYTES
from axon.models.model import Attachment, Message, Model, PromptRefused

MAX_IMAGES = 20
"""The most images in one prompt. Bedrock takes no more, and Anthropic takes more only if they are small."""

TOKENS_PER_IMAGE = 5_000
"""A cautious guess, for fitting the window. Budgets never rest on it."""

_MAX_IDS_IN_A_NOTE = 5


@dataclass(frozen=True)
class MessageWithImages(Message):
    """A task or a log that names images of tools. It has their ids, and not yet their bytes."""

    images: tuple[str, ...] = ()


def images_of(messages: Sequence[Message]) -> list[str]:
    """The ids of the images of these messages, in order."""
    return [id for message in messages if isinstance(message, MessageWithImages) for id in message.images]


class ImageView:
    """Chooses the images for the prompts of one conversation, and reads them from the run's store.

    With `are_required`, as for `ask`, a prompt that would lack one is refused, since its answer would be a guess.
    """

    def __init__(self, log: EventLog, *, is_shielded: bool, are_required: bool) -> None:
        self._log = log
        self._is_shielded = is_shielded
        self._are_required = are_required
        self._sent: dict[str, Attachment] = {}
        """The images of the last prompt."""
        self._accepted: set[str] = set()
        self._refused: set[str] = set()

    def choose(self, messages: Sequence[Message], model: Model, room: int) -> list[Message]:
        """The messages with only the images that `model` is shown, which take at most half of `room` tokens.

        Each message that names any ends in a note on them.
        """
        limit = MAX_IMAGES
        if not self._are_required:
            limit = max(1, min(room // 2 // TOKENS_PER_IMAGE, MAX_IMAGES))
        named = {index: images for index, message in enumerate(messages) if (images := images_of([message]))}
        showable = {
            index: self._first_that_fit([id for id in images if not self._obstacle(id, model)], limit)
            for index, images in named.items()
        }
        shown = self._newest_that_fit(showable, limit)

        chosen = list(messages)
        for index, images in named.items():
            left_out: dict[str, list[str]] = defaultdict(list)
            for id in images:
                if id not in showable[index]:
                    reason = self._obstacle(id, model) or _too_many(limit)
                    self._refuse_if_required(id, reason)
                    left_out[reason].append(id)
                elif index not in shown:
                    left_out[prompts.fill("image_old")].append(id)
            chosen[index] = _with_note(messages[index], shown.get(index, []), left_out)
        return chosen

    def _obstacle(self, id: str, model: Model) -> str | None:
        """Why an image cannot be shown however much room there is, or None."""
        if id not in self._log.returned_images:
            return prompts.fill("image_unknown")
        if self._is_shielded:
            return prompts.fill("image_shielded")
        if not model.takes_images:
            return prompts.fill("image_unseen", model=model.name)
        if id in self._refused:
            return prompts.fill("image_refused")
        return None

    def _refuse_if_required(self, id: str, reason: str) -> None:
        # Text that only looks like an id is no reason to refuse.
        if self._are_required and id in self._log.returned_images:
            raise PromptRefused(prompts.fill("images_left_out", images=id, reason=reason))

    def _first_that_fit(self, images: Sequence[str], limit: int) -> list[str]:
        fitting = list(images[:limit])
        while self._bytes_of(fitting) > MAX_FILE_BYTES:
            fitting.pop()
        return fitting

    def _newest_that_fit(self, by_message: dict[int, list[str]], limit: int) -> dict[int, list[str]]:
        """Drops the images of old messages, many at once, so that the prefix then stays the same for many calls."""
        kept: dict[int, list[str]] = {}

        def fits(share: float) -> bool:
            images = [id for ids in kept.values() for id in ids]
            return len(images) <= limit * share and self._bytes_of(images) <= MAX_FILE_BYTES * share

        for index, images in by_message.items():
            kept[index] = images
            if not fits(1):
                while len(kept) > 1 and not fits(1 / 2):
                    del kept[min(kept)]
        return kept

    def _bytes_of(self, images: Sequence[str]) -> int:
        return sum(self._log.returned_images[id].size for id in images)

    async def attach(self, chosen: Sequence[Message]) -> list[Message]:
        """The messages that `choose` gave, with their images as attachments."""
        self._sent = {id: self._sent.get(id) or await self._read(id) for id in images_of(chosen)}
        messages = []
        for message in chosen:
            images = [self._sent[id] for id in images_of([message])]
            if isinstance(message, MessageWithImages):
                message = Message(message.role, message.text, (*message.attachments, *images))
            messages.append(message)
        return messages

    async def _read(self, id: str) -> Attachment:
        image = await self._log.image(id)
        if image is None or image.id != id:
            raise StorageError(f"The store has lost or changed {id}, which a tool of this run returned.")
        return Attachment(id, image.media_type, image.data)

    def note_reply(self) -> None:
        """Notes that the provider took the images of the last prompt."""
        self._accepted.update(self._sent)

    def leave_out_new_images(self) -> bool:
        """After a provider refused the last prompt: leaves out the images that may be the cause, if there are any.

        Returns whether there are. Otherwise one image that is damaged or too large would end a run for good.
        """
        new = self._sent.keys() - self._accepted - self._refused
        if self._are_required:
            return False
        self._refused |= new
        return bool(new)


def _too_many(limit: int) -> str:
    return prompts.fill("image_surplus", limit=limit, megabytes=MAX_FILE_BYTES >> 20)


def _with_note(message: Message, shown: Sequence[str], left_out: dict[str, list[str]]) -> Message:
    assert isinstance(message, MessageWithImages)
    notes = []
    if shown:
        notes.append(prompts.fill("images_shown", images=", ".join(shown)))
    for reason, images in left_out.items():
        notes.append(prompts.fill("images_left_out", images=_abridged(images), reason=reason))
    return replace(message, text=prompts.join(message.text, "\n".join(notes)), images=tuple(shown))


def _abridged(images: Sequence[str]) -> str:
    listed = ", ".join(images[:_MAX_IDS_IN_A_NOTE])
    if len(images) > _MAX_IDS_IN_A_NOTE:
        return f"{listed} and {len(images) - _MAX_IDS_IN_A_NOTE} more"
    return listed
