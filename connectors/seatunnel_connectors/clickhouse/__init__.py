"""ClickHouse, through its HTTP interface, in Arrow."""
