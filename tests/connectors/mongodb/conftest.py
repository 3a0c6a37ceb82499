import pytest


class Mongo:
    """A new database, with the driver's own handle as the independent client, and blocks for jobs."""

    def __init__(self, server):
        self.server, self.db = server, server.new_database()
        self.where = f'uri = "{server.uri}", database = {self.db.name}'

    def source(self, options="", collection="t"):
        return f"MongoDB {{ {self.where}, collection = {collection}, {options} }}"

    def sink(self, options="", collection="copy"):
        return self.source(options, collection)

    def changes(self, options="stop.mode = latest", collections=("t",)):
        listed = ", ".join(f'"{self.db.name}.{name}"' for name in collections)
        login = f'username = tester, password = "{self.server.password}"'
        return f'MongoDB-CDC {{ hosts = "127.0.0.1:{self.server.port}", {login}, collection = [{listed}], {options} }}'

    def documents(self, collection="copy", by="_id", hide=()):
        return list(
            self.db[collection].find({}, dict.fromkeys(hide, 0)).sort([(name, 1) for name in by.split()])
        )


@pytest.fixture
def mongo(mongodb):
    return Mongo(mongodb)


@pytest.fixture(params=["mongodb", "mongodb_alone"])
def any_mongo(request):
    return Mongo(request.getfixturevalue(request.param))
