"""SeaTunnel's own SQL, Zeta, translated to DuckDB's. Every expression gets its type here."""
