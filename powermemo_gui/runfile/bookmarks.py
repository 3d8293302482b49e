"""Named ranges and notes. They are appended to the run file, so nothing in it is rewritten."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from powermemo_gui.core.errors import InputError
from powermemo_gui.runfile.reader import RunFile
from powermemo_gui.runfile.recovery import reopen_run
from powermemo_gui.runfile.validation import make_damage_error

_DOCUMENT = "bookmarks.json"
_MAX_BOOKMARKS = 1000
_MAX_NAME_LENGTH = 100
_MAX_NOTE_LENGTH = 10_000


@dataclass(frozen=True)
class Bookmark:
    name: str
    start_s: float
    end_s: float
    note: str = ""


def read_bookmarks(run: RunFile) -> list[Bookmark]:
    """Return the run's named ranges. Raises InputError if their document is damaged."""
    try:
        return [Bookmark(**fields) for fields in json.loads(run.documents.get(_DOCUMENT, "[]"))]
    except (ValueError, TypeError, RecursionError):
        raise make_damage_error(run.path, f"{_DOCUMENT} is not a list of named ranges") from None


def find_bookmark(bookmarks: Sequence[Bookmark], name: str) -> Bookmark:
    """Return the bookmark called `name`, ignoring case. Raises InputError if there is none."""
    for bookmark in bookmarks:
        if bookmark.name.casefold() == name.strip().casefold():
            return bookmark
    names = ", ".join(bookmark.name for bookmark in bookmarks[:20]) or "it has none yet"
    raise InputError(f"This run has no range named '{name}'. Choose from: {names}.")


def add_bookmark(path: Path, new: Bookmark, replaces: str | None = None) -> list[Bookmark]:
    """Store `new` in place of the bookmark named `replaces`, if any, and return all bookmarks.

    Raises InputError if its name is in use or a limit is exceeded.
    """
    if not 0 < len(new.name) <= _MAX_NAME_LENGTH or len(new.note) > _MAX_NOTE_LENGTH:
        raise InputError(
            f"Give it a name of up to {_MAX_NAME_LENGTH} characters, and a note of up to "
            f"{_MAX_NOTE_LENGTH:,}."
        )

    def edit_bookmarks(stored: list[Bookmark]) -> list[Bookmark]:
        others = [bookmark for bookmark in stored if bookmark.name.casefold() != (replaces or "").casefold()]
        if any(bookmark.name.casefold() == new.name.casefold() for bookmark in others):
            raise InputError(
                f"This run already has a range named '{new.name}'. Choose another name, or remove it."
            )
        if len(others) >= _MAX_BOOKMARKS:
            raise InputError(f"A run can have {_MAX_BOOKMARKS:,} named ranges. Remove one first.")
        return sorted([*others, new], key=lambda bookmark: bookmark.start_s)

    return _update_bookmarks(path, edit_bookmarks)


def remove_bookmark(path: Path, name: str) -> list[Bookmark]:
    """Remove the bookmark `name` and return the rest. Raises InputError if there is none."""

    def edit_bookmarks(stored: list[Bookmark]) -> list[Bookmark]:
        stored.remove(find_bookmark(stored, name))
        return stored

    return _update_bookmarks(path, edit_bookmarks)


def _update_bookmarks(
    path: Path, edit_bookmarks: Callable[[list[Bookmark]], list[Bookmark]]
) -> list[Bookmark]:
    with reopen_run(path) as (run, writer):
        bookmarks = edit_bookmarks(read_bookmarks(run))
        writer.put_document(_DOCUMENT, json.dumps(list(map(asdict, bookmarks))))
        writer.commit()
    return bookmarks
