"""The nearest route to each system that has no plugin here. This module needs no driver."""

from __future__ import annotations

_THROUGH_FILES = "Exchange Parquet files with it, through S3File, HdfsFile or LocalFile."
_BY_PLUGIN = "Write a plugin on its Python client: `seatunnel new-connector` starts one."

# Each line has the roles that it is for, the names, and the route. `{name}` is the name in lower case.
_ROUTES = (
    (
        "sink",
        "BigQuery Databricks MotherDuck Redshift Snowflake",
        'Load it through dlt, with `Dlt { destination = {name}, dataset = "..." }`.',
    ),
    (
        "sink",
        "S3Redshift S3-Redshift",
        'Load it through dlt, with `Dlt { destination = redshift, dataset = "..." }`.',
    ),
    (
        "source",
        "Doris SelectDB SelectDBCloud SelectDB-Cloud StarRocks",
        'It speaks the protocol of MySQL, so try `Jdbc { url = "jdbc:mysql://HOST:9030/DATABASE" }`.',
    ),
    (
        "sink",
        "Doris SelectDB SelectDBCloud SelectDB-Cloud StarRocks",
        "Write an Iceberg table, which it can query, or a Kafka topic for its routine load.",
    ),
    (
        "source sink",
        "Paimon Hudi Fluss Kudu Lance DeepLake",
        f"The table formats here are Iceberg, DeltaLake and Hive. {_THROUGH_FILES}",
    ),
    (
        "source sink",
        "Cloudberry Dameng DB2 DuckDB Firebird Greenplum Hana Kingbase MariaDB MySQL OceanBase openGauss "
        "Oracle Phoenix Postgres PostgreSQL Redshift SapHana SingleStore Snowflake SQLite SqlServer "
        "Teradata TiDB Vertica",
        "Use Jdbc, with the database's `jdbc:` URL.",
    ),
    ("source", "BigQuery Databricks Databend", "Use Jdbc, with the URL of its SQLAlchemy dialect."),
    (
        "source",
        "DB2-CDC GaussDB-CDC OceanBase-CDC Opengauss-CDC Oracle-CDC SqlServer-CDC TiDB-CDC Vitess-CDC",
        "Use Jdbc with `cursor_column` and `detect_deletes`, or have its changes sent to Kafka and read them "
        "with `format = debezium_json`.",
    ),
    ("source", "MariaDB-CDC", "MySQL-CDC reads MariaDB too."),
    (
        "source sink",
        "AmazonDocumentDB AzureCosmosDB",
        "It can speak the protocol of MongoDB, so try that connector.",
    ),
    ("source sink", "AzureEventHubs", "It has an endpoint for Kafka, so try that connector."),
    ("source sink", "Easysearch", "It has the API of Elasticsearch, so try that connector."),
    ("source sink", "BosFile", "It has an endpoint for S3, so try S3File with `fs.s3a.endpoint`."),
    ("source sink", "SmbFile", "Mount the share, and use LocalFile."),
    ("sink", "ClickhouseFile", "Use the Clickhouse sink."),
    (
        "source",
        "Airtable Asana Confluence Datadog FacebookAds Github Gitlab GoogleAds GoogleAnalytics4 "
        "GoogleSheets GraphQL Jira Klaviyo Lemlist MyHours Notion OneSignal OpenMldb Persistiq Prometheus "
        "Salesforce Web3j",
        "It is a web API. Read it with Http, or with `Dlt { rest_api { ... } }`.",
    ),
    (
        "sink",
        "Airtable DingTalk Enterprise-WeChat Feishu GraphQL Jira Salesforce SensorsData Sentry Slack WeChat",
        "It is a web API. Post to it with the Http sink.",
    ),
    ("sink", "Druid", "Write a Kafka topic or Parquet files, and have it ingest them."),
    ("source sink", "Databend Maxcompute", _THROUGH_FILES),
    (
        "source sink",
        "ActiveMQ Aerospike AmazonDataFirehose AmazonDynamoDB AmazonKinesis AmazonSqs AzureDataExplorer "
        "AzureQueueStorage Cassandra Couchbase DataHub Email EmailSink Firebase GoogleBigtable "
        "GoogleFirestore GooglePubSub HugeGraph InfluxDB IoTDB IoTDBv2 Milvus Mqtt NatsJetStream "
        "NebulaGraph Neo4j Qdrant Sls Tablestore TDengine Typesense",
        _BY_PLUGIN,
    ),
    (
        "transform",
        "DynamicCompile Embedding FieldEncrypt LLM TextChunk",
        "Do it in a function of your own, with the Python transform.",
    ),
)


def nearest_route(role: str, name: str) -> str | None:
    """What to use in the place of a plugin that is known, but missing here. None for any other name."""
    for roles, names, route in _ROUTES:
        if role in roles.split() and name.lower() in names.lower().split():
            return route.replace("{name}", name.lower())
    return None
