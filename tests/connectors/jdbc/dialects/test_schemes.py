"""The JDBC URLs of other databases. Nothing here connects, but for the relatives of our own dialects."""

import re
import sys

import pytest

from seatunnel_connectors.jdbc.dialects.schemes.table import SCHEMES, Translated
from seatunnel_connectors.jdbc.dialects.schemes.translation import find_scheme, translate
from seatunnel_connectors.jdbc.options import JdbcSourceOptions
from seatunnel_core.api import ConfigError, TableId
from seatunnel_core.config.secrets import Secrets
from tests.support.project import ROOT, fixed_rows

DESCRIPTOR = "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCPS)(HOST=h)(PORT=2484))(CONNECT_DATA=(SERVICE_NAME=shop)))"
BY_SID = "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=h)(PORT=1522))(CONNECT_DATA=(SID=XE)))"


def translated(url, **options):
    options = JdbcSourceOptions.model_validate({"url": f"jdbc:{url}", **options})
    return translate(options, *find_scheme(options.url))


def source(url, options=""):
    return f'Jdbc {{ url = """jdbc:{url}""", table_path = t, {options} }}'


@pytest.mark.parametrize(
    ("url", "place", "arguments"),
    [
        ("oracle:thin:@h:1522:XE", ("h", 1522, "XE"), {"dsn": BY_SID}),
        ("oracle:thin:@//h/shop", ("h", 1521, "shop"), {"dsn": "h/shop"}),
        (f"oracle:thin:@{DESCRIPTOR}", ("h", 2484, "shop"), {"dsn": DESCRIPTOR}),
        (
            "oracle:thin:@tcps://h:2484/shop?ssl_server_dn_match=false",
            ("h", 2484, "shop"),
            {"dsn": "tcps://h:2484/shop", "ssl_server_dn_match": False},
        ),
        ("oracle:thin:@h?TNS_ADMIN=/etc/tns", ("h", 1521, None), {"dsn": "h", "config_dir": "/etc/tns"}),
        (r"sqlserver://h\sales;databaseName={a;b}}};", (r"h\sales", None, "a;b}"), {}),
        (
            r"sqlserver://h\sales:14;Encrypt=TRUE; trustServerCertificate=false;loginTimeout=3",
            ("h", 14, None),
            {"Encrypt": "yes", "TrustServerCertificate": "no"},
        ),
        ("sqlserver://;serverName=h;instanceName=i;database=d", (r"h\i", None, "d"), {}),
        ("jtds:sqlserver://h:14/d;ssl=authenticate", ("h", 14, "d"), {"Encrypt": "yes"}),
        (
            "db2://h/d:currentSchema=S;sslConnection=true;",
            ("h", 50000, "d"),
            {"CURRENTSCHEMA": "S", "SECURITY": "SSL"},
        ),
        ("sap://h:39017/?databaseName=d&encrypt=false", ("h", 39017, "d"), {"encrypt": False}),
        ("snowflake://h/?db=d&warehouse=w", ("h", 443, "d"), {"account": "h", "warehouse": "w"}),
        ("teradata://h/DBS_PORT=7,DATABASE='a,b',TYPE=FASTEXPORT", ("h", 7, "a,b"), {}),
        (
            "firebirdsql://[::1]/data/d.fdb?encoding=WIN1252",
            ("::1", 3050, "/data/d.fdb"),
            {"charset": "WIN1252"},
        ),
        ("firebirdsql:h/7:C:/d.fdb", ("h", 7, "C:/d.fdb"), {}),
        ("firebirdsql:native://h/d?charSet=Cp1252;sql_dialect=3", ("h", 3050, "d"), {"charset": "WIN1252"}),
        ("sqlserver://h;encrypt=optional", ("h", None, None), {"Encrypt": "no"}),
        ("dm://h?useUnicode=true&characterEncoding=utf-8", ("h", 5236, None), {}),
        ("IRIS://h/%SYS", ("h", 1972, "%SYS"), {}),
        ("trino://h/c/s?SSL=true", ("h", 8080, "c/s"), {"http_scheme": "https"}),
        ("phoenix:thin:url=http://h:7;serialization=PROTOBUF", ("h", 7, None), {}),
    ],
)
def test_a_url_is_translated(url, place, arguments):
    found = translated(url)
    assert ((found.host, found.port, found.database), found.arguments) == (place, arguments)


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("oracle:thin:me/mar/ker@h:1:XE", "mar/ker"),
        ('oracle:thin:me/"mar@ker"@//h/s', "mar@ker"),
        ("sqlserver://h:1;user=me;password={mar;@ ker}", "mar;@ ker"),
        ("sqlserver://h;user=me;password=mar& ker;encrypt=true", "mar& ker"),
        ("db2://h:1/d:password=marker;user=me;", "marker"),
        ("teradata://h/PASSWORD=marker,USER=me", "marker"),
        ("teradata://h/USER=me,PASSWORD='mar,ker'", "mar,ker"),
        ("sap://h/?user=me&password=marker", "marker"),
    ],
)
def test_a_password_in_a_url_is_used_and_never_shown(project, url, password):
    found, secrets = translated(url), Secrets()
    assert (found.user, found.password) == ("me", password)
    secrets.learn({"url": f"jdbc:{url}"})
    assert secrets.mask(password) == "******"
    plugin = project.plan(source(url), "Console {}").steps[0].plugin
    shown = [plugin.dialect.client.url, plugin.get_datasets(plugin.get_tables()[0]), secrets.mask(url)]
    assert not re.search("mar|ker", str(shown))


@pytest.mark.parametrize(
    ("url", "options", "expected"),
    [
        ("sqlserver://h;trustStore=/a.jks", "", "'truststore' cannot be honoured"),
        ("sqlserver://h;encrypt=maybe", "", "Set it to true or false or strict"),
        ("sqlserver://h;password={marker", "", "must name one server"),
        ("oracle:thin:@h/s", "properties { oracle.net.encryption_client = REQUIRED }", "cannot be honoured"),
        ("oracle:oci:me/marker@h", "", "as in jdbc:oracle:thin:@"),
        ("db2://h/d:password=mar;ker=marker", "", "cannot be honoured"),
        ("oceanbase://h/d?trustCertificateKeyStoreUrl=a", "", "cannot be honoured"),
        ("oceanbase://h/d", "compatible_mode = oracle", "not in this mode"),
        ("clickhouse://h", "", "the sink Clickhouse"),
        ("xugu://me:marker@h", "", "no dialect for jdbc:xugu:. If the database has a dialect for SQLAlchemy"),
    ],
)
def test_what_would_be_lost_is_refused(project, url, options, expected):
    with pytest.raises(ConfigError) as raised:
        project.plan(source(url, options), "Console {}")
    assert expected in str(raised.value) and "marker" not in str(raised.value)


@pytest.mark.parametrize("place", ["embedded:/d.fdb", "local:d:/d.fdb", "c:/d.fdb"])
def test_a_local_firebird_file_is_not_taken_for_a_host(place):
    with pytest.raises(ConfigError, match="must name one server"):
        translated(f"firebirdsql:{place}")


def test_a_name_in_brackets_keeps_its_dots(project):
    plan = project.plan('Jdbc { url = "jdbc:sqlserver://h", table_path = "[dbo].[a.b]" }', "Console {}")
    assert plan.steps[0].plugin.get_tables()[0].id == TableId("a.b", None, "dbo")


def test_a_database_with_no_transactions_is_only_read(project):
    with pytest.raises(ConfigError, match="so Jdbc only reads it"):
        project.plan(fixed_rows("a = int", "1"), 'Jdbc { url = "jdbc:trino://h/c", table = t }')


def test_each_scheme_is_planned_with_no_driver_and_says_what_stood_in(project):
    page = (ROOT / "docs/connectors/other-databases.md").read_text()
    for name, scheme in SCHEMES.items():
        is_translated = isinstance(scheme, Translated)
        url = f"{name}:{scheme.example if is_translated else '//h/d'}"
        caveat = project.plan(source(url), "Console {}").steps[0].plugin.get_caveat()
        assert caveat is None if scheme.title == "Firebird" else f"never been run on {scheme.title}" in caveat
        (row,) = (
            line
            for line in page.splitlines()
            if line.startswith("|") and f"`jdbc:{name}:`" in line.split("|")[1]
        )
        assert (scheme.packages if is_translated else str(scheme.port)) in row


def test_a_port_with_no_value_is_not_taken_for_the_default(project):
    client = (
        project.plan('Jdbc { url = "jdbc:tidb://h:${port}/d", table_path = t }', "Console {}")
        .steps[0]
        .plugin.dialect.client
    )
    with pytest.raises(ConfigError, match="has no value"):
        client.check_filled()


def test_a_missing_driver_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "oracledb", None)
    assert project.error(source("oracle:thin:@127.0.0.1:1/s"), "Console {}").endswith(
        "Run: pip install oracledb"
    )


@pytest.mark.server
@pytest.mark.parametrize(
    ("kind", "scheme", "mode"), [("postgres", "opengauss", "postgresLow"), ("mariadb", "oceanbase", "mysql")]
)
def test_a_relative_takes_our_dialect(project, new_database, rows, kind, scheme, mode):
    db = new_database(kind)
    db.url = re.sub(r"jdbc:\w+", f"jdbc:{scheme}", db.url)
    db.sql("CREATE TABLE t (a int PRIMARY KEY, b varchar(9)); INSERT INTO t VALUES (1, 'old')")
    if kind == "postgres":  # with which the server refuses ON CONFLICT, as openGauss always does
        db.sql("CREATE RULE r AS ON UPDATE TO t DO ALSO NOTIFY changed")
    sink = db.jdbc(f"table = t, primary_keys = [a], compatible_mode = {mode}")
    project.run(fixed_rows("a = int, b = string", "1, new", "2, x"), sink)
    assert rows(db.jdbc("table_path = t")) == [{"a": 1, "b": "new"}, {"a": 2, "b": "x"}]
