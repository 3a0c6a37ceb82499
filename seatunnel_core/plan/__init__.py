"""A job description and the installed plugins to pipelines, schemas, guarantees and lineage."""
