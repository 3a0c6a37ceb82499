"""Apache HBase, through its REST gateway."""
