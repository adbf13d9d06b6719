"""Errors that a user can act on. Commands print them without a traceback."""

import os
import re
import shlex
import subprocess
import sys
import traceback

DISK_FULL_REMEDY = (
    "Free some space (`fera cache` shows and prunes a store) or use another disk, and run again: "
    "what is finished is kept."
)
# The messages of the OS, SQLite and NumPy. Libraries wrap them in errors of many classes.
_DISK_FULL_PATTERN = re.compile(
    r"No space left|not enough space on the disk|quota exceeded|disk is full"
    r"|requested and \d+ written"
)


class InputError(Exception):
    """Bad files or settings. The message names the file or setting, and the remedy."""


class MediaError(InputError):
    """One clip cannot be used. Steps over a corpus exclude it and continue."""


def format_error(error: Exception, expected_types: tuple[type, ...], gpu_remedy: str) -> str | None:
    """Return the message that a command prints, or None for a bug, which the caller raises.

    Args:
        expected_types: classes whose message is printed as it is, besides `InputError` and
            `OSError`.
        gpu_remedy: appended to the message when the GPU is out of memory.
    """
    # Kedro wraps a dataset's error.
    causes = (error, None if isinstance(error, InputError) else error.__cause__)
    file_error = next((e for e in causes if isinstance(e, OSError) and e.filename), None)
    if _DISK_FULL_PATTERN.search("".join(traceback.format_exception(error, limit=0))):
        detail = f": {file_error.filename} could not be written" if file_error else ""
        return replace_control_characters(f"The disk is full{detail}. {DISK_FULL_REMEDY}")
    # CUDA raises a dedicated class, but MPS raises a plain RuntimeError.
    if isinstance(error, RuntimeError) and "out of memory" in str(error):
        return f"The GPU ran out of memory. Check that no other program uses it. {gpu_remedy}"
    if not isinstance(error, (InputError, OSError, *expected_types)):
        return None
    return replace_control_characters(
        f"{file_error.filename}: {file_error.strerror}." if file_error else str(error)
    )


def quote_argument(text: str) -> str:
    """`text` as one argument of a command that a message suggests."""
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)


def format_install_hint(distribution: str) -> str:
    """A sentence on installing `distribution` into this environment, which may have no pip."""
    python = f"--python {quote_argument(sys.executable)}"
    return (
        f"Install it with `uv pip install {python} {distribution}`, or with "
        f"`pip {python} install {distribution}`."
    )


def replace_control_characters(text: str) -> str:
    """Replace the control characters in `text`, which a terminal would interpret."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
