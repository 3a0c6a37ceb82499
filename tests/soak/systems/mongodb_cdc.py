"""MongoDB-CDC. It uses the server of the kind `mongodb`."""

from tests.soak.systems.mongodb import Whole

READS_LIKE = "changes"


class Changes(Whole):
    def __init__(self, world):
        super().__init__(world)
        self.db.create_collection(
            "t", changeStreamPreAndPostImages={"enabled": self.random.choice([True, False])}
        )
        self.env = self.random.choice(["", "job.mode = STREAMING, checkpoint.interval = 50"])

    def block(self):
        return f'MongoDB-CDC {{ hosts = "{self.uri}", collection = ["{self.name}.t"], stop.mode = latest }}'

    def change_schema(self):
        self.columns.append(name := f"extra{len(self.columns)}")
        return f"add the field {name}"


def source(world, *, is_keyed):
    return Changes(world)
