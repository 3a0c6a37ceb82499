import pytest

from tests.releases.release import COMMITS, Release, is_in_git
from tests.servers.base import need


@pytest.fixture(scope="session")
def unpacked_releases():
    return {}


@pytest.fixture(params=COMMITS)
def release(request, unpacked_releases, tmp_path_factory):
    """Each release in turn. It is not of session scope itself, since pytest would reorder the tests by it."""
    commit = request.param
    if commit not in unpacked_releases:
        need(is_in_git(commit), f"The commit {commit}", "git fetch --unshallow")
        unpacked_releases[commit] = Release(commit, tmp_path_factory.mktemp("release"))
    return unpacked_releases[commit]
