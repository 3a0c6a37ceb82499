"""The conformance suite for connectors, for pytest. See docs/writing-connectors.md."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatunnel_core.testing.subject import Subject
    from seatunnel_core.testing.suite import ConformanceSuite

__all__ = ["ConformanceSuite", "Subject"]


def __getattr__(name: str) -> Any:
    """Import a name at its first use, so that the processes that the suite kills need no pytest."""
    if name not in __all__:
        raise AttributeError(name)
    import pytest

    pytest.register_assert_rewrite(
        *(f"{__name__}.{module}" for module in ("suite", "capabilities", "commits", "table_sinks"))
    )
    from seatunnel_core.testing.subject import Subject
    from seatunnel_core.testing.suite import ConformanceSuite

    globals().update(Subject=Subject, ConformanceSuite=ConformanceSuite)
    return globals()[name]
