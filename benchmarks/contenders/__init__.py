"""Those who move the rows: we, the limit and the peers."""
