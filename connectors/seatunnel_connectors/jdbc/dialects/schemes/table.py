"""The table of schemes. docs/connectors/other-databases.md shows it, and says what each was tested on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from seatunnel_connectors.jdbc.dialects.schemes import syntaxes
from seatunnel_connectors.jdbc.dialects.schemes.syntaxes import Parts

Arguments: TypeAlias = Mapping[str, object]
Rule: TypeAlias = str | Mapping[str, Arguments] | None
"""What becomes of a property: the Python driver's name for it, the arguments that each of its values stands
for, or None if it only tunes Java's driver. A property with no rule is refused, and so is a value with none.
"""
_GENERAL = "The general dialect was tested on Firebird, PostgreSQL and MariaDB."


@dataclass(frozen=True)
class Relative:
    """A database that speaks the protocol of one of our dialects."""

    title: str
    dialect: str
    port: int
    modes: tuple[str, ...] = ()
    """The values of `compatible_mode` that it may have, in lower case, beside its dialect's own."""
    syntax: Callable[[str], Parts] = syntaxes.web


@dataclass(frozen=True)
class Translated:
    """A database that the general dialect reaches, through its dialect for SQLAlchemy."""

    title: str
    driver: str
    """What a SQLAlchemy URL starts with."""
    packages: str
    """What follows `pip install`."""
    port: int | None
    example: str
    """What follows the scheme, in a good URL."""
    syntax: Callable[[str], Parts] = syntaxes.web
    rules: Mapping[str, Rule] = field(default_factory=dict)
    """By the property's name in lower case."""
    defaults: Arguments = field(default_factory=dict)
    """Arguments that the Python driver needs in order to do as Java's does."""
    with_password: Arguments = field(default_factory=dict)
    """Those that it needs only beside a password."""
    has_connection_string: bool = False
    """Whether the driver takes its arguments as one text, which its dialect builds from the URL."""
    stand_in: str | None = _GENERAL
    """None if it was run on the database itself."""
    instead_of_sink: str | None = None
    """If the database has no transactions to commit a load in, how else to write to it."""


def _tuning(names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split())


def _same(names: str) -> dict[str, Rule]:
    return {name.lower(): name for name in names.split()}


def _flag(name: str, on: object = True, off: object = False) -> Rule:
    return {"true": {name: on}, "false": {name: off}}


def _only(*values: str) -> Rule:
    """For a property with some values that ask for what happens anyway."""
    return {value: {} for value in values}


_BY_ITS_TABLES = "Write its tables with the sink Hive, Iceberg or DeltaLake."
_UTF8 = {"charset": "UTF8"}

_SQL_SERVER = Translated(
    "SQL Server",
    "mssql+mssqlpython",
    "mssql-python 'sqlalchemy>=2.1'",
    None,
    "//localhost:1433;databaseName=shop",
    syntaxes.sql_server,
    {
        "encrypt": {
            "true": {"Encrypt": "yes"},
            "false": {"Encrypt": "no"},
            **{value: {"Encrypt": value} for value in ("strict", "yes", "no")},
            "mandatory": {"Encrypt": "yes"},
            "optional": {"Encrypt": "no"},
        },
        "trustservercertificate": _flag("TrustServerCertificate", "yes", "no"),
        "multisubnetfailover": _flag("MultiSubnetFailover", "yes", "no"),
        "integratedsecurity": _flag("Trusted_Connection", "yes", "no"),
        "authentication": _only("sqlpassword", "notspecified"),
        **_same("HostnameInCertificate ServerCertificate ApplicationIntent"),
        **_tuning("applicationname selectmethod responsebuffering packetsize usebulkcopyforbatchinsert"),
        **_tuning("sendstringparametersasunicode sendtimeasdatetime"),
    },
    has_connection_string=True,
)
_FIREBIRD = Translated(
    "Firebird",
    "firebird+firebird",
    "'seatunnel-dagster[firebird]'",
    3050,
    "//localhost:3050//data/shop.fdb",
    syntaxes.firebird,
    {
        **dict.fromkeys(("encoding", "lc_ctype"), "charset"),
        **dict.fromkeys(("rolename", "sqlrole", "sql_role_name"), "role"),
        "charset": {
            **dict.fromkeys(("utf-8", "utf8"), _UTF8),
            "iso-8859-1": {"charset": "ISO8859_1"},
            **{
                f"{java}{page}": {"charset": f"WIN{page}"}
                for java in ("cp", "windows-")
                for page in (1250, 1251, 1252)
            },
        },
        **dict.fromkeys(("sql_dialect", "sqldialect", "dialect"), _only("3")),
        "authplugins": "auth_plugin_list",
        "wirecrypt": _only("default", "enabled"),
        **_tuning("sotimeout socketbuffersize blobbuffersize wirecompression processname"),
    },
    stand_in=None,
)
_OPENGAUSS = Relative("openGauss", "postgresql", 5432)
_GREENPLUM = Relative("Greenplum", "postgresql", 5432)

SCHEMES: Mapping[str, Relative | Translated] = {
    "oracle": Translated(
        "Oracle",
        "oracle+oracledb",
        "oracledb",
        1521,
        "thin:@//localhost:1521/shop",
        syntaxes.oracle,
        {
            **dict.fromkeys(("tns_admin", "oracle.net.tns_admin"), "config_dir"),
            **dict.fromkeys(
                ("ssl_server_dn_match", "oracle.net.ssl_server_dn_match"), _flag("ssl_server_dn_match")
            ),
            **_same("ssl_server_cert_dn wallet_location"),
            **_tuning("oracle.jdbc.timezoneasregion database.oracle.jdbc.timezoneasregion remarksreporting"),
            **_tuning("defaultrowprefetch oracle.net.connect_timeout oracle.jdbc.readtimeout"),
        },
    ),
    "sqlserver": _SQL_SERVER,
    "jtds:sqlserver": replace(
        _SQL_SERVER,
        rules={
            "ssl": {
                "off": {"Encrypt": "no"},
                "require": {"Encrypt": "yes", "TrustServerCertificate": "yes"},
                "authenticate": {"Encrypt": "yes"},
            },
            **_tuning("appname progname usecursors uselobs"),
        },
        defaults={"Encrypt": "no"},
    ),
    "db2": Translated(
        "Db2",
        "db2+ibm_db",
        "ibm-db-sa",
        50000,
        "//localhost:50000/shop",
        syntaxes.semicolons,
        {
            "sslconnection": {"true": {"SECURITY": "SSL"}, "false": {}},
            "sslcertlocation": "SSLServerCertificate",
            "currentschema": "CURRENTSCHEMA",
            **_tuning("retrievemessagesfromserverongetmessage progressivestreaming clientprogramname"),
        },
        has_connection_string=True,
    ),
    "sap": Translated(
        "SAP HANA",
        "hana+hdbcli",
        "sqlalchemy-hana hdbcli",
        30015,
        "//localhost:39017/?databaseName=shop",
        rules={
            "encrypt": _flag("encrypt"),
            "validatecertificate": _flag("sslValidateCertificate"),
            "hostnameincertificate": "sslHostNameInCertificate",
            "currentschema": "currentSchema",
            **_tuning("reconnect communicationtimeout packetsize autocommit"),
        },
    ),
    "snowflake": Translated(
        "Snowflake",
        "snowflake",
        "snowflake-sqlalchemy",
        443,
        "//account.snowflakecomputing.com/?db=shop&warehouse=loading",
        syntaxes.snowflake,
        rules={
            **_same(
                "account schema warehouse role authenticator token private_key_file private_key_file_pwd"
            ),
            "ssl": {"on": {}, "true": {}, "off": {"protocol": "http"}, "false": {"protocol": "http"}},
            **_tuning(
                "application tracing networktimeout client_session_keep_alive jdbc_query_result_format"
            ),
        },
    ),
    "firebirdsql": _FIREBIRD,
    "firebird": _FIREBIRD,
    "teradata": Translated(
        "Teradata",
        "teradatasql",
        "teradatasqlalchemy",
        1025,
        "//localhost/DATABASE=shop",
        syntaxes.teradata,
        {
            **_same("logmech logdata tmode sslmode sslca sslcapath sslprotocol https_port"),
            "encryptdata": {"on": {"encryptdata": "true"}, "off": {}},
            "charset": _only("utf8", "utf16"),
            **_tuning("type sessions"),
        },
    ),
    "vertica": Translated(
        "Vertica",
        "vertica+vertica_python",
        "sqlalchemy-vertica vertica-python",
        5433,
        "//localhost:5433/shop",
        rules={**_same("tlsmode"), "ssl": _flag("tlsmode", "require", "disable"), **_tuning("label")},
    ),
    "redshift": Translated(
        "Redshift",
        "redshift+redshift_connector",
        "sqlalchemy-redshift redshift-connector",
        5439,
        "//localhost:5439/shop",
        rules={
            "ssl": _flag("ssl"),
            "sslmode": {mode: {"sslmode": mode} for mode in ("verify-ca", "verify-full")},
            **_tuning("tcpkeepalive applicationname defaultrowfetchsize"),
        },
    ),
    "dm": Translated(
        "Dameng",
        "dm+dmPython",
        "dmSQLAlchemy dmPython 'sqlalchemy<2.1'",
        5236,
        "//localhost:5236",
        rules=_same("schema"),
    ),
    "iris": Translated("IRIS", "iris", "'sqlalchemy-iris[intersystems]'", 1972, "//localhost:1972/USER"),
    "hive2": Translated(
        "Hive",
        "hive",
        "'pyhive[hive_pure_sasl]'",
        10000,
        "//localhost:10000/default",
        syntaxes.semicolons,
        {
            "auth": {"nosasl": {"auth": "NOSASL"}, "ldap": {"auth": "LDAP"}, "none": {}},
            "ssl": _only("false"),
            "transportmode": _only("binary"),
        },
        with_password={"auth": "CUSTOM"},
        instead_of_sink=_BY_ITS_TABLES,
    ),
    "trino": Translated(
        "Trino",
        "trino",
        "trino",
        8080,
        "//localhost:8080/catalog/schema",
        rules={
            "ssl": _flag("http_scheme", "https", "http"),
            "sslverification": {"full": {}, "none": {"verify": False}},
            **_same("timezone source"),
        },
        instead_of_sink=_BY_ITS_TABLES,
    ),
    "presto": Translated(
        "Presto",
        "presto",
        "'pyhive[presto]'",
        8080,
        "//localhost:8080/catalog/schema",
        rules={"ssl": _flag("protocol", "https", "http"), "timezoneid": _only("utc")},
        instead_of_sink=_BY_ITS_TABLES,
    ),
    "phoenix": Translated(
        "Phoenix",
        "phoenix",
        "phoenixdb",
        8765,
        "thin:url=http://localhost:8765;serialization=PROTOBUF",
        syntaxes.phoenix,
        {"serialization": _only("protobuf")},
        instead_of_sink="Write its tables with the sink Hbase.",
    ),
    "oceanbase": Relative("OceanBase", "mysql", 2881),
    "tidb": Relative("TiDB", "mysql", 4000),
    "goldendb": Relative("GoldenDB", "mysql", 3306),
    "gbase": Relative("GBase 8a", "mysql", 5258),
    "starrocks": Relative("StarRocks", "mysql", 9030),
    "doris": Relative("Doris", "mysql", 9030),
    "opengauss": _OPENGAUSS,
    "gaussdb": replace(_OPENGAUSS, title="GaussDB", port=8000),
    "kingbase8": Relative("Kingbase", "postgresql", 54321, modes=("pg",)),
    "highgo": Relative("HighGo", "postgresql", 5866),
    "greenplum": _GREENPLUM,
    "pivotal:greenplum": replace(_GREENPLUM, syntax=syntaxes.semicolons),
}
"""By what follows `jdbc:`, in lower case. A dialect that a package has registered wins."""

ROUTES: Mapping[str, str] = {
    **{
        name: f"To load it, use the sink Dlt {{ destination = {name} }}."
        for name in ("bigquery", "databricks")
    },
    **dict.fromkeys(("clickhouse", "ch"), "Use the source or the sink Clickhouse."),
    **dict.fromkeys(("inceptor", "inceptor2"), "If it takes Hive's protocol, read it by jdbc:hive2:."),
    **dict.fromkeys(("h2", "hsqldb", "derby"), "It runs only in a JVM. For a local file, use jdbc:sqlite:."),
    "yasdb": "Its dialect for SQLAlchemy needs version 1, and Jdbc needs 2. Export the tables to files.",
    "ingres": "Install sqlalchemy-ingres, and use its SQLAlchemy URL.",
}
"""The nearest route to some of the databases that have none here."""
