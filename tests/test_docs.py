import hashlib
import re
from importlib.metadata import distribution

import duckdb
import pytest
import typer

from docs.generate import DOCS, with_fresh_tables
from seatunnel_core import run_job
from seatunnel_core.cli.app import app
from seatunnel_core.plan.building.planner import plan_job
from seatunnel_core.transforms.sql.zeta import expressions
from tests.servers.base import need
from tests.support.project import ROOT

PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
ROLES = ("seatunnel.sources", "seatunnel.transforms", "seatunnel.sinks")
PLUGINS = [point for point in distribution("seatunnel-dagster").entry_points if point.group in ROLES]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def need_driver(plugin):
    try:
        plugin.load()
    except ModuleNotFoundError as error:
        if not plugin.extras:
            raise
        need(False, error.name, "make setup")


@each_page
def test_option_tables_are_current(page):
    text = page.read_text()
    for plugin in PLUGINS:
        if text.startswith(f"# {plugin.name}\n"):
            need_driver(plugin)
    assert with_fresh_tables(text) == text, "run `make docs`"


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: f"{plugin.group}:{plugin.name}")
def test_every_plugin_has_its_option_table(plugin):
    need_driver(plugin)
    text = "".join(page.read_text() for page in PAGES)
    options = plugin.load().options_class
    shown = [c for c in options.__mro__ if f"<!-- options: {c.__module__}:{c.__name__} -->" in text]
    assert shown and set(options.model_fields) == {name for c in shown for name in c.model_fields}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


@each_page
def test_whole_job_files_are_valid(page, project, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    monkeypatch.setenv("SHOP_SECRET", "sesame")
    project.write(
        "connections.conf",
        'lake { file_format_type = parquet }, masking { salt = pepper }, warehouse { url = "jdbc:sqlite:w.db" }',
    )
    for text in blocks(page, "hocon"):
        if "source {" in text and "sink {" in text:
            for plugin in PLUGINS:
                if re.search(rf"{plugin.name} [{{=]", text):
                    need_driver(plugin)
            assert plan_job(project.write("job.conf", text)).warnings == []


def test_the_readmes_job_runs(project):
    job = project.write("job.conf", blocks(ROOT / "README.md", "hocon")[0])
    project.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'a')"
    )
    run_job(job)
    project.sql("DELETE FROM t WHERE id = 1; UPDATE t SET updated_at = 'b'")
    run_job(job)
    with duckdb.connect(project / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("SELECT * FROM t").fetchall() == [(2, "b")]


def test_the_messages_and_commands_for_troubleshooting_exist():
    page = (DOCS / "troubleshooting.md").read_text()
    files = (
        file
        for folder in ("seatunnel_core", "seatunnel_dagster", "connectors")
        for file in (ROOT / folder).rglob("*.py")
    )
    source = re.sub(r'"\n +f?"', "", "".join(file.read_text() for file in files))
    messages = re.findall(r'"([^"]+)"', "".join(re.findall(r"(?m)^\| (.*?) \|", page)))
    assert len(messages) > 15 and [message for message in messages if message not in source] == []
    for words in re.findall(r"`seatunnel ([^`]+)`", page):
        command, words = typer.main.get_command(app), words.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word[0] == "-"} <= {flag for p in command.params for flag in p.opts}


def test_the_recipe_for_personal_data_runs(project, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    project.sql(
        """CREATE TABLE staff (email TEXT, password TEXT); CREATE TABLE customer (email TEXT, phone TEXT);
        INSERT INTO staff VALUES ('ann@example.com', 'x'); INSERT INTO customer VALUES ('ann@example.com', '1')"""
    )
    run_job(project.write("job.conf", blocks(DOCS / "personal-data.md", "hocon")[0]))
    ann = hashlib.sha256(b"pepperann@example.com").hexdigest()
    assert project.sql("SELECT * FROM staff JOIN customer USING (email)", "copy.db") == [(ann, "***")]


def test_the_recipes_for_a_mirror_and_a_history_run(project):
    recipes = enumerate(blocks(DOCS / "mirrors.md", "hocon"))
    jobs = [project.write(f"job{number}.conf", text) for number, text in recipes]
    for change in [
        """CREATE TABLE customer (id INTEGER PRIMARY KEY, updated_at TEXT); CREATE TABLE language (name TEXT);
        CREATE TABLE tmp_1 (n INTEGER); INSERT INTO customer VALUES (1, '2026-01'), (2, '2026-01')""",
        "DELETE FROM customer WHERE id = 1; UPDATE customer SET updated_at = '2026-02'; INSERT INTO language VALUES ('cy')",
    ]:
        project.sql(change)
        for job in jobs:
            run_job(job)
    assert project.sql("SELECT * FROM customer, language", "copy.db") == [(2, "2026-02", "cy")]
    query = blocks(DOCS / "mirrors.md", "sql")[0].replace("2027", "2999")
    assert [row[:2] for row in project.sql(query, "copy.db")] == [(2, "2026-02")]
    assert len(project.sql("SELECT * FROM customer_history", "copy.db")) == 3


def test_the_sample_connector_works(project):
    package = project.write("site/weather-1.dist-info/METADATA", "Name: weather\nVersion: 1\n").parent
    (package / "entry_points.txt").write_text("[seatunnel.sources]\nCountdown = countdown:Countdown\n")
    project.write("site/countdown.py", blocks(DOCS / "writing-connectors.md", "python")[0])
    project.job("Countdown { start = 3 }", "Console {}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(project / "site"))
        printed = project.cli("run", "-c", "job.conf").stdout
    assert [line[-1] for line in printed.splitlines()] == ["3", "2", "1"]


def test_every_sql_function_is_listed():
    listed = set(re.findall(r"\w+", (DOCS / "sql.md").read_text()))
    assert {*expressions.FUNCTIONS, *expressions.AGGREGATES} - listed == set()
