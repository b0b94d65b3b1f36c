"""Write a file whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Callable
from pathlib import Path
from typing import IO

from kernwise._errors import KernwiseError


def _nameless(folder: Path) -> IO[bytes] | None:
    """Open an unnamed file (Linux's O_TMPFILE), or return None if that is not supported.

    The file vanishes with its process unless it is given a name.
    """
    try:
        handle = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        return None
    return open(handle, "wb")


def _require_replaceable(target: Path, mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "it is a folder, a pipe or a device, and not a plain file")
    if not mode & 0o222 or not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")


def write_whole(path: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Write beside the target and rename, so that a failure leaves any old file as it was."""
    named = Path(path).expanduser()
    target = named.resolve()
    draft = target.parent / f"kernwise-{secrets.token_hex(8)}.unfinished"
    try:
        if mode := named.exists() and named.stat().st_mode:
            _require_replaceable(named, mode)
        nameless = _nameless(target.parent) if os.path.isdir("/proc/self/fd") else None
        try:
            with nameless or open(draft, "xb") as stream:
                write(stream)
                stream.flush()
                os.fsync(stream.fileno())
                # Passing a descriptor makes Python use linkat, which follows /proc's link.
                if nameless:
                    os.link(f"/proc/self/fd/{stream.fileno()}", draft, src_dir_fd=stream.fileno())
            if mode:
                draft.chmod(mode)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise KernwiseError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Give the path of a writable "
            "file, in a folder that exists and has room."
        ) from error


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    write_whole(path, lambda stream: stream.write(content))
