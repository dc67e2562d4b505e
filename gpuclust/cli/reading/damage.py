"""One message for a damaged file, whichever library reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def damage_named(path: Path, kind: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and the panics of Rust are not even `Exception`s."""
    path.open("rb").close()  # a file that is absent is not damaged
    try:
        yield
    except (MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise ValueError(f"{path} is not a {kind}: {error}") from error
