"""MongoDB: a collection that is read whole, and one that is written."""

from tests.servers.mongodb import MongoDb
from tests.soak.sources import Source
from tests.support.proxy import proxy_to

TAKES_KEYS = CAN_OVERWRITE = True
READS_LIKE = "table"


def running():
    return MongoDb().running()


class Place:
    """A new database, which the job reaches through a proxy."""

    def __init__(self, world):
        self.server = world.servers.get("mongodb")
        self.name = self.server.new_database().name
        world.callback(lambda: self.server.client.drop_database(self.name))
        if "mongodb" not in world.proxies:
            world.proxies["mongodb"] = world.enter_context(proxy_to(self.server))
        address = f"{world.proxies['mongodb'].port}/?directConnection=true&socketTimeoutMS=3000&connectTimeoutMS=3000"
        self.uri = self.server.uri.replace(f"{self.server.port}/", address)

    @property
    def db(self):
        return self.server.client[self.name]  # a restart gives the server a new client


class Whole(Source, Place):
    transform = 'FieldRename { replacements_with_regex = [{ replace_from = "^_", replace_to = "" }] }'

    def __init__(self, world):
        Source.__init__(self, world)
        Place.__init__(self, world)

    def block(self):
        return f'MongoDB {{ uri = "{self.uri}", database = {self.name}, collection = t, partition.split-size = 9000 }}'

    def _row(self, key=None):
        row = super()._row(key)
        row["text"] = row["text"] or "first"  # a column is added only once it has a value
        return {"_id" if name == "id" else name: value for name, value in row.items()}

    def work(self):
        self.db.t.insert_many(self._new_rows())
        for edit in self.random.choices(["update", "replace", "delete"], k=self.random.randint(0, 4)):
            key = self.random.choice(sorted(self.rows))
            if edit == "update":
                self.db.t.update_one({"_id": key}, {"$set": self._row(key)})
            elif edit == "replace":
                self.db.t.replace_one({"_id": key}, self._row(key))
            else:
                self.db.t.delete_one({"_id": self.rows.pop(key)["id"]})
                self.db.t.insert_one(self._row())


class Sink(Place):
    def __init__(self, world, options):
        super().__init__(world)
        self.options = options

    def block(self):
        return f'MongoDB {{ uri = "{self.uri}", database = {self.name}, collection = t, {self.options} }}'

    def rows(self):
        return list(self.db.t.find({}, {"_id": 0}))

    def back_up(self, name):
        for collection in ("t", "_seatunnel_commits"):
            self.db[collection].aggregate([{"$out": f"{name}_{collection}"}])

    def restore(self, name):
        for collection in ("t", "_seatunnel_commits"):
            self.db[f"{name}_{collection}"].aggregate([{"$out": collection}])

    def drop(self):
        self.db.t.drop()


def source(world, *, is_keyed):
    return Whole(world)


def sink(world, options, *, is_keyed):
    return Sink(world, options + ", primary-key = [id], upsert-enable = true" * is_keyed)
