"""Elasticsearch and OpenSearch, through the REST API that they share."""
