"""Rewrites what these pages quote from the code, the option tables and the scaffold: `make docs`."""

import re
from pathlib import Path
from pkgutil import resolve_name

from seatunnel_core.plan.options.docs import describe_options

DOCS = Path(__file__).parent
_TABLE = re.compile(r"(<!-- options: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SCAFFOLD = re.compile(r"(<!-- scaffold: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PACKAGE = DOCS.parent / "seatunnel_core/cli/connector/NAME_"


def with_fresh_tables(page: str) -> str:
    page = _SCAFFOLD.sub(lambda match: match[1] + _scaffolded(match[2]) + match[3], page)
    return _TABLE.sub(lambda match: match[1] + _table(match[2]) + match[3], page)


def _scaffolded(name: str) -> str:
    code = (_PACKAGE / f"{name}.template").read_text("utf-8")
    return f"```python\n{code.replace('NAME_', 'seatunnel_weather').replace('Plugin_', 'Weather')}```\n"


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
