"""Postgres-CDC: changes from a logical replication slot."""
