from tests.support.project import fixed_rows


def test_rows_are_printed_as_seatunnel_prints_them(project, capsys):
    fields = 's = string, f = double, b = bytes, l = "array<int>", m = "map<string, int>", r = { x = int, y = date }'
    rows = ('a, 1, "Af8=", [1, 2], { k = 1 }, [1, 2024-01-02]', ("DELETE", ", ".join(["null"] * 6)))
    project.run(fixed_rows(fields, *rows, options="plugin_output = fake"), "Console {}")
    assert capsys.readouterr().out.splitlines() == [
        "subtaskIndex=0  rowIndex=1:  SeaTunnelRow#tableId=fake SeaTunnelRow#kind=INSERT : "
        'a, 1.0, [1, -1], [1, 2], {"k":1}, [1, 2024-01-02]',
        "subtaskIndex=0  rowIndex=2:  SeaTunnelRow#tableId=fake SeaTunnelRow#kind=DELETE : , , , , , ",
    ]


def test_printing_can_be_turned_off(project, capsys):
    assert project.run("Numbers {}", "Console { log.print.data = false }").written == {"numbers": 100}
    assert capsys.readouterr().out == ""


def test_any_locale_prints_any_text_and_a_closed_pipe_is_not_retried(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    project.job(
        "FakeSource { row.num = 100000, string.template = [雪], schema { fields { s = string } } }",
        "Console {}",
    )
    process = project.start("run", "-c", "job.conf", encoding="utf-8")
    assert process.stdout.readline().endswith("雪\n")
    process.stdout.close()
    assert "try 2" not in process.stderr.read()


def test_floats_are_printed_as_java_prints_them(project, capsys):
    shown = ["1.0", "9999999.0", "1.0E7", "-1.25E10", "0.001", "1.0E-4", "0.0", "NaN", "-Infinity"]
    project.run(
        fixed_rows("f = float, d = double", *(f'"{n}", "{n}"' for n in shown), "null, null"), "Console {}"
    )
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(" : ")[1] for line in lines] == [f"{n}, {n}" for n in (*shown, "")]
