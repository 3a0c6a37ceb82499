import pytest

from seatunnel_core.config.secrets import is_secret_name


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        ("fs.azure.account.key.shop.dfs.core.windows.net", True),
        ("fs.oss.accessKeySecret", True),
        ("fs.azure.account.keyprovider", False),
        ("fs.oss.endpoint", False),
    ],
)
def test_hadoops_settings_for_keys_are_secret(name, is_secret):
    assert is_secret_name(name) == is_secret
