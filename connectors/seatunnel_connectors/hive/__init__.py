"""Hive tables: the metastore says where their files are, and the file connector reads and writes those."""
