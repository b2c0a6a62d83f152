"""The images that tools have returned. They lie outside the chain, which has their digests, and go with their run."""

from base64 import b64decode, b64encode

from axon.images import Image
from axon.position import Position
from axon.storage.database import Sql


def add_images(sql: Sql) -> None:
    """The step of the migration that adds their table."""
    sql("CREATE TABLE images (run TEXT NOT NULL, id TEXT NOT NULL, base64 TEXT NOT NULL, PRIMARY KEY (run, id))")


def held_beside(result: Position) -> Position:
    """Where the images of a held result are held. They enter their table only once the result has passed."""
    return result / "images"


def store(sql: Sql, run: str, image: Image) -> None:
    """Keeps an image for a run, once however often it is returned."""
    statement = "INSERT INTO images VALUES (?, ?, ?) ON CONFLICT (run, id) DO NOTHING"
    sql(statement, run, image.id, b64encode(image.data).decode())


def find(sql: Sql, run: str, id: str) -> Image | None:
    """The image with this id, among those of a run and of the runs that it continues."""
    runs = [(run,)]
    while runs:
        [(run,)] = runs
        if found := sql("SELECT base64 FROM images WHERE run = ? AND id = ?", run, id):
            return Image(b64decode(found[0][0]))
        runs = sql("SELECT follows FROM runs WHERE id = ? AND follows IS NOT NULL", run)
    return None
