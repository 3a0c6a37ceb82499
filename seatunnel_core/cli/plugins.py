"""`seatunnel plugins`, which lists the installed plugins or shows the options of one."""

from __future__ import annotations

import inspect
import textwrap

from seatunnel_core.api import ConfigError
from seatunnel_core.config.description import ROLES
from seatunnel_core.plan.building.registry import find_route, installed, load_plugin, suggest_plugin
from seatunnel_core.plan.options.docs import describe_options


def list_plugins() -> None:
    """Print each installed plugin by role, with its summary or the reason that it cannot be loaded."""
    for role in ROLES:
        print(f"{role}s")
        for point in installed(role).values():
            try:
                _, plugin_class = load_plugin(role, point.name)
                summary = inspect.cleandoc(plugin_class.__doc__ or "").partition("\n")[0]
            except ConfigError as error:
                summary = error.message
            print(f"  {point.name:<16}  {summary}")
    print("\n`seatunnel plugins NAME` shows a plugin's options.")


def show_plugin(name: str) -> None:
    """Print the description and the options of a plugin, in each role that has one of that name."""
    roles = [role for role in ROLES if name.lower() in installed(role)]
    if not roles:
        names = dict.fromkeys(point.name for role in ROLES for point in installed(role).values())
        routes = {route: role for role in ROLES if (route := find_route(role, name))}
        hints = (
            f" As a {role}: {route}" if len(routes) > 1 else f" {route}" for route, role in routes.items()
        )
        hint = "".join(hints) or suggest_plugin(name, list(names), "plugins")
        raise ConfigError(f"there is no plugin named {name!r}.{hint}")
    for role in roles:
        proper_name, plugin_class = load_plugin(role, name)
        print(f"{proper_name} ({role}): {inspect.cleandoc(plugin_class.__doc__ or '')}\n")
        for option in describe_options(plugin_class.options_class):
            facts = option.type
            if option.default == "required":
                facts += ", required"
            elif option.default:
                facts += f", default {option.default}"
            print(f"  {option.key}  ({facts})")
            print(textwrap.fill(option.doc, 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
        print()
