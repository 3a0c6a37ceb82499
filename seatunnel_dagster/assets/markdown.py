"""Users' text inside the Markdown that the UI shows, where it must stay text."""

import re
from collections.abc import Iterable, Sequence


def as_code(message: str) -> str:
    """A message as inline code, since the UI cuts a block's long lines off, and the fix comes last."""
    fence = "`" * (1 + max(map(len, re.findall("`+", message)), default=0))
    return "\n\n".join(f"{fence} {line.strip()} {fence}" for line in message.splitlines() if line.strip())


def as_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells are plain text."""
    lines = [[*map(_escaped, header)], ["---"] * len(header), *([*map(_escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w\s]|_", lambda match: f"\\{match[0]}" if match[0].isascii() else match[0], text)
