"""MongoDB: a source, a change stream and a sink, on PyMongo."""
