"""Write a file whole or not at all."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import IO

from kernwise._errors import KernwiseError


def write_whole(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Write beside the target and rename, so that a failure leaves any old file as it was."""
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".kernwise-{secrets.token_hex(8)}"
    try:
        try:
            with open(draft, "xb") as stream:
                write(stream)
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise KernwiseError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Check that its folder exists, "
            "is writable and has room."
        ) from error


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    write_whole(path, lambda stream: stream.write(content))
