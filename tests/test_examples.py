import os
import shutil
import subprocess
import sys

from tests.support.project import ROOT


def test_the_demo_writes_what_the_shop_holds(project):
    shutil.copytree(
        ROOT / "examples", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data", ".*")
    )
    home = project.write("home/dagster.yaml", "telemetry: {enabled: false}").parent
    for script in ("make_data.py", "demo.py"):
        environment = {**os.environ, "DAGSTER_HOME": str(home)}
        shown = subprocess.run(
            [sys.executable, project / script], env=environment, check=True, capture_output=True, text=True
        )
    [(paid, cents)] = project.sql(
        "SELECT count(*), sum(quantity * round(unit_price * 100)) FROM orders WHERE status = 'paid'",
        "data/shop.db",
    )
    assert project.parquet("data/reports/sales", "count(*), sum(total) * 100") == [(paid, cents)]
    assert str(paid) in shown.stdout
    assert project.sql("SELECT DISTINCT length(postcode) FROM late_deliveries", "data/support.db") == [(5,)]
