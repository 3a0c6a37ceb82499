"""One face for a test's own database, of any kind. It is read and written with an independent client."""

import json

SERVERS = ["postgres", "mariadb", "mysql"]
EVERY = [*SERVERS, "sqlite"]


class Database:
    def __init__(self, kind, server):
        self.kind, self.server = kind, server
        self.name = server.create_database()
        scheme = "postgresql" if kind == "postgres" else kind
        self.url = f"jdbc:{scheme}://{server.host}:{server.port}/{self.name}"
        self.schema = "public" if kind == "postgres" else self.name

    def jdbc(self, options, **changed):
        access = {"url": self.url, "user": self.server.user, "password": self.server.password} | changed
        return f"Jdbc {{ {''.join(f'{key} = {json.dumps(value)}, ' for key, value in access.items())}{options} }}"

    def sql(self, script):
        return self.server.sql(script, self.name)

    def all_tables(self):
        query = f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{self.schema}'"
        return {name for (name,) in self.sql(query)}

    def tables(self):
        """Any staging that is left shows here."""
        return self.all_tables() - {"_seatunnel_commits"}

    def rows(self, table="t", columns="*"):
        return self.sql(f'SELECT {columns} FROM "{table}" ORDER BY 1')

    def columns(self, table):
        if self.kind == "postgres":
            return self.sql(
                f"""SELECT attname, format_type(atttypid, atttypmod), attnotnull, col_description(attrelid, attnum)
                FROM pg_attribute WHERE attrelid = '"{table}"'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
            )
        return self.sql(
            f"""SELECT column_name, column_type, is_nullable = 'NO', nullif(column_comment, '') FROM information_schema.columns
            WHERE table_schema = '{self.name}' AND table_name = '{table}' ORDER BY ordinal_position"""
        )


class SqliteDatabase(Database):
    kind, schema = "sqlite", "main"

    def __init__(self, project, name):
        self.project, self.name = project, name

    def jdbc(self, options):
        return f'Jdbc {{ url = "jdbc:sqlite:{self.name}", {options} }}'

    def sql(self, script):
        return self.project.sql(script, self.name)

    def all_tables(self):
        return {name for (name,) in self.sql("SELECT name FROM sqlite_master WHERE type = 'table'")}


def values(rows):
    """Rows as the text of a VALUES list."""

    def literal(value):
        return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else json.dumps(value)

    return ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
