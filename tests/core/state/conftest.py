from tests.servers.postgres import postgres  # noqa: F401
