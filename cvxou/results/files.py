"""Write files all at once or not at all, and never over another unless told to."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def check_free(targets: Sequence[Path], overwrite: bool) -> None:
    """Refuse to replace a folder; and a file, unless that is allowed."""
    for target in targets:
        if target.is_dir():
            raise IsADirectoryError(f"{target} is a folder")
        if os.path.lexists(target) and not overwrite:
            raise FileExistsError(f"{target} exists; pass overwrite=True (--overwrite) to replace it")


@contextmanager
def drafts(targets: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Yield a hidden path beside each target. They take the targets' names only once all are written."""
    check_free(targets, overwrite)
    for target in targets:
        if not target.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {target.parent}")
    hidden = [target.with_name(f".draft-{secrets.token_hex(8)}{target.suffix}") for target in targets]
    try:
        yield hidden
        for draft in hidden:
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
        check_free(targets, overwrite)
        for draft, target in zip(hidden, targets, strict=True):
            (os.replace if overwrite else _claim)(draft, target)
    finally:
        for draft in hidden:
            draft.unlink(missing_ok=True)


def _claim(draft: Path, target: Path) -> None:
    """A link fails if its name is taken, so of two writers that race for a name only one can win."""
    try:
        os.link(draft, target)
    except OSError:  # The name is taken, or the file system has no links.
        target.touch(exist_ok=False)
        os.replace(draft, target)
