import json

import pytest

from seatunnel_core.cli.script_flags import translate
from seatunnel_core.config.job import read_job
from seatunnel_core.plan.building.planner import plan_job

SHADED = "shade.identifier = base64"


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("--config j -e local -cj", "run --config j"),
        ("-c j --engine spark -m yarn -e client", "run -c j --engine spark --master yarn"),
        ("run --master local[4] --deploy-mode=client --close-job true -c j", "run -c j"),
        ("-c j -n --async -i -l", "run -c j -n --async -i -l"),
        ("--check -c j -m LOCAL", "check -c j"),
        ("--decrypt -c j", "shade --decrypt -c j"),
        ("--decrypt --encrypt -c j", "shade -c j"),
        ("state show -c j", "state show -c j"),
    ],
)
def test_flags_that_have_a_meaning(given, meant):
    assert translate(given.split()) == meant.split()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("-m cluster", "there is no Zeta cluster"),
        ("-cn prod", "there is no Zeta cluster"),
        ("--async", "Dagster"),
        ("-cj false", "Dagster"),
        ("--set-job-id=7", "-n NAME"),
        ("-l", "state show"),
        ("--metrics 7", "state show"),
        ("-can 7 8", "SIGTERM"),
        ("-s 7", "position is kept"),
        ("-r 7", "Run it again"),
    ],
)
def test_other_flags_say_what_to_use(capsys, flags, advice):
    with pytest.raises(SystemExit) as raised:
        translate(["-c", "j", *flags.split()])
    assert raised.value.code == 2 and advice in capsys.readouterr().err


def test_an_encrypted_job_means_what_the_plain_one_did(project):
    plain = {"username": "ann-é", "password": "hunter2?", "token": "12345", "user": "bob"}
    project.job(f"A {json.dumps(plain)}", "B {}", "T { password = kept }", env=SHADED)
    encrypted = project.cli("--encrypt", "-c", "job.conf").stdout
    assert json.loads(encrypted)["source"][0]["password"] == "aHVudGVyMj8="
    job = read_job(project.write("shaded.json", encrypted), {})
    assert [plugin.options for plugin in job.plugins] == [plain, {"password": "kept"}, {}]
    decrypted = project.cli("--decrypt", "-c", "shaded.json")
    assert (json.loads(decrypted.stdout)["source"], decrypted.stderr) == ([{"plugin_name": "A", **plain}], "")


def test_decoded_values_are_masked_in_errors(project):
    source = 'Jdbc { url = "jdbc:sqlite:ann-marker.db", table_path = t, username = YW5uLW1hcmtlcg }'
    said = project.error(source, "Console {}", env=SHADED)
    assert "******.db" in said and "ann-marker" not in said


def test_a_value_that_is_not_base64_is_refused_unseen(project):
    said = project.error('Numbers { password = "hunter 2" }', "Console {}", env=SHADED)
    assert "job.conf:2: source Numbers: the option 'password' is not text in base64" in said
    assert "hunter" not in said


def test_another_identifier_decodes_nothing_and_says_so(project):
    job = project.job("Numbers { password = YWJj }", "Console {}", env="shade.identifier = aes")
    assert read_job(job, {}).plugins[0].options == {"password": "YWJj"}
    assert "job.conf:1: only the shade.identifier base64 is known" in plan_job(job).warnings[0]
    refused = project.cli("--encrypt", "-c", "job.conf")
    assert (refused.returncode, refused.stdout) == (1, "") and "not shaded" in refused.stderr
