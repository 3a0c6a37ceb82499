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
