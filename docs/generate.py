"""Rewrites the option tables in these pages from the options classes: `make docs`."""

import re
from pathlib import Path
from pkgutil import resolve_name

from seatunnel_core.plan.options.docs import describe_options

DOCS = Path(__file__).parent
_TABLE = re.compile(r"(<!-- options: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_fresh_tables(page: str) -> str:
    return _TABLE.sub(lambda match: match[1] + _table(match[2]) + match[3], page)


def _table(class_path: str) -> str:
    options_class = resolve_name(class_path)
    lines = ["| Option | Type | Default | Meaning |", "|---|---|---|---|"]
    for option in describe_options(options_class):
        default = option.default if option.default in ("", "required") else f"`{option.default}`"
        lines.append(f"| `{option.key}` | {option.type} | {default} | {option.doc} |")
    for heading, keys in (
        ("Accepted, with no effect", options_class.ignored),
        ("Refused", options_class.unsupported),
    ):
        if keys:
            lines += ["", f"{heading}: {', '.join(f'`{key}`' for key in keys)}."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(with_fresh_tables(path.read_text("utf-8")), "utf-8")
