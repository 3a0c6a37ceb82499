"""The Sql transform: sqlglot reads the query, and DuckDB evaluates it."""
