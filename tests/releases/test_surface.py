"""All that a release offered is still offered."""

import json

import pytest

from tests.releases.release import SURFACES
from tests.releases.surface import NOT_INSTALLED, REQUIRED, broken_promises, describe
from tests.servers.base import need


def test_a_releases_surface_is_still_offered(release):
    today = describe(release.folder / "examples/jobs")
    assert broken_promises(json.loads((SURFACES / f"{release.commit}.json").read_text()), today) == []
    lacking = [subject for subject, facts in today.items() if NOT_INSTALLED in facts]
    need(not lacking, f"The driver of {', '.join(lacking)}", "make setup")


RELEASED = {"f": [], "f > a": [REQUIRED, "position 0"], "f > b": ["default 1"]}


@pytest.mark.parametrize(
    ("today", "broken"),
    [
        (RELEASED | {"f > a": ["position 0"], "f > c": [], "g": [], "g > a": [REQUIRED]}, []),
        ({"f": [], "f > a": RELEASED["f > a"]}, ["f > b is gone"]),
        (RELEASED | {"f > a": [REQUIRED, "position 1"]}, ["f > a no longer has: position 0"]),
        (RELEASED | {"f > b": [REQUIRED]}, ["f > b no longer has: default 1", "f > b is now required"]),
        (RELEASED | {"f > c": [REQUIRED]}, ["f > c is now required"]),
    ],
)
def test_what_counts_as_a_break(today, broken):
    assert broken_promises(RELEASED, today) == broken
