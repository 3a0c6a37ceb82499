import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatunnel_core.api import ConfigError
from seatunnel_core.config.job import read_job
from seatunnel_core.config.variables import parse_assignments

REST = "\nsource { A {} }\nsink { B {} }\n"


@pytest.fixture
def env(project):
    return lambda text, **variables: (
        read_job(project.write("j.conf", f"env {{ {text}\n}}{REST}"), variables).env
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a = x, a.b = 1, "c.d" : 2, e->f = 3', {"a": "x", "a.b": 1, "c.d": 2, "e": {"f": 3}}),
        ("a = NULL, b = TRUE, c = null, d = true", {"a": "NULL", "b": "TRUE", "c": None, "d": True}),
        ("a = 007, b = 1.10, c = 1.0, d = 1e+3, e = .5", {"a": 7, "b": 1.1, "c": 1, "d": 1000, "e": ".5"}),
        ("a = 10s, b = 5 min, c = 2024-01-01", {"a": "10s", "b": "5 min", "c": "2024-01-01"}),
        (f"a = {2**64}, b = 0.12345678901234567891", {"a": str(2**64), "b": "0.12345678901234567891"}),
        (r'a = "\u0001\t", b = """x\d "y""""', {"a": "\x01\t", "b": 'x\\d "y"'}),
        ("名前 = array<int> // comment\n b = /x/y # more", {"名前": "array<int>", "b": "/x/y"}),
        ('a = ["", x\n\n y, [], {},]', {"a": ["", "x", "y", [], {}]}),
        ("a\n{\n b = 1 }\n a { c = 2, b = 3 }", {"a": {"b": 3, "c": 2}}),
        ("a { b = 1 }, a = 2, a { c = 3 }", {"a": {"c": 3}}),
        ("a = [1] [2], a += 3, b += x", {"a": [1, 2, 3], "b": ["x"]}),
        ("a = { x = 1 } { y = 2 }, b = ${env->a} { x = 3 }", {"a": {"x": 1, "y": 2}, "b": {"x": 3, "y": 2}}),
        ("a = [1], a = ${env->a} [[2] [3], {}]", {"a": [1, [2, 3], {}]}),
        ("a = ${env->b.c}, b.c = 1", {"a": 1, "b.c": 1}),
        ("a = 1, a = ${?NOT_SET}, b = ${?NOT_SET}, c = [${?NOT_SET}]", {"a": 1, "c": []}),
        ("include.schema.changes = true, include = 1", {"include.schema.changes": True, "include": 1}),
    ],
)
def test_syntax(env, text, expected):
    assert json.dumps(env(text)) == json.dumps(expected)


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text()
trees = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=15
)


@given(tree=trees, indent=st.sampled_from([None, 2]), escaped=st.booleans())
def test_any_json_reads_as_itself(env, tree, indent, escaped):
    assert env(f"x = {json.dumps(tree, indent=indent, ensure_ascii=escaped)}") == {"x": tree}


@given(
    text=st.lists(st.sampled_from([*'{}[],=:"\n ab1#', "${a}", "${?b}", "+=", "include ", "->"])).map("".join)
)
def test_any_text_is_read_or_refused_with_a_line(env, text):
    try:
        assert isinstance(env(text), dict)
    except ConfigError as error:
        assert error.location.line


def test_repeated_plugins_stay_apart_in_order(project):
    text = (
        "source { A { x = 1 }\n B {}\n A { plugin_name = C } \n A {} }\nsink = [{ plugin_name = D, y = 2 }]"
    )
    plugins = read_job(project.write("j.conf", text), {}).plugins
    assert [(p.name, dict(p.options), p.options.location.line) for p in plugins] == [
        ("A", {"x": 1}, 1),
        ("B", {}, 2),
        ("C", {}, 3),
        ("A", {}, 4),
        ("D", {"y": 2}, 5),
    ]


def test_a_second_section_replaces_the_first_with_a_warning(project):
    job = read_job(project.write("j.conf", "source { Old {} }" + REST), {})
    assert [plugin.name for plugin in job.plugins] == ["A", "B"]
    assert "j.conf:1: a later `source` section replaces this one" in job.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(project, encoding):
    text = ('env { a = """é\nb""" }' + REST).replace("\n", "\r\n")
    assert read_job(project.write("j.conf", text.encode(encoding)), {}).env == {"a": "é\nb"}


def test_windows_1252_is_read_with_a_warning(project):
    job = read_job(project.write("j.conf", f'\r\nenv {{ a = "ação €" }}{REST}'.encode("cp1252")), {})
    assert job.env == {"a": "ação €"} and "j.conf:2: this is not UTF-8" in job.warnings[0]


@pytest.mark.parametrize(
    "value", ["订单".encode("gbk"), "заказ".encode("cp1251"), "é".encode() + b" \xe9"], ids=repr
)
def test_other_encodings_are_not_taken_for_windows_1252(project, value):
    with pytest.raises(ConfigError, match=r"j.conf:2: this is not UTF-8 text"):
        read_job(project.write("j.conf", b'\nenv { a = "%s" }' % value + REST.encode()), {})


def test_a_job_reports_its_variables(project, monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    text = """own = 1
    env { a = "${n: 50 }${n:6}${empty:}", b = ${whole}, c = ${own}, d = ${SECRET}, e = ${?optional} }
    source { A { topic = "${unset}", q = ["${given}", "${mixed:1}", "${mixed}"] } }
    sink { B { topic = "${column}", path = "${table_name:t}/${day}", file_expression = "${now}_${k0}_${part:p}" } }"""
    assert read_job(project.write("j.conf", text), {"whole": 1, "given": 2, "unused": 3}).variables == {
        **dict.fromkeys(["whole", "unset", "given", "mixed", "day"]),
        "n": "50",
        "empty": "",
        "part": "p",
    }


def test_substitution_prefers_the_file_then_the_environment_then_variables(project, monkeypatch):
    monkeypatch.setenv("x", "environment")
    monkeypatch.setenv("y", "environment")
    text = 'x = file\nenv { a = ${x}, b = ${y}, c = ${z}, d = "from "${y} now, e = "${y}" }' + REST
    found = read_job(project.write("j.conf", text), {"x": "given", "z": "[a,b]"}).env
    assert found == {
        "a": "file",
        "b": "environment",
        "c": ["a", "b"],
        "d": "from environment now",
        "e": "${y}",
    }


def test_variables_in_strings(env):
    text = 'a = "${n: 50 }", b = "${empty:x}", c = [{ d = "${v}" }], e = ${v}, f = "${table_name:t}/${now}"'
    typed = "a=b $1 \\1 ${n:9}"
    assert env(text, v=typed, empty="") == {
        "a": "50",
        "b": "x",
        "c": [{"d": typed}],
        "e": typed,
        "f": "${table_name:t}/${now}",
    }


def test_assignments_split_only_between_pairs():
    arguments = ['a=1,b=[x,y=2],c="p,q=r"', "d=x,y", "e=a=b $c"]
    assert parse_assignments(arguments) == {"a": "1", "b": "[x,y=2]", "c": "p,q=r", "d": "x,y", "e": "a=b $c"}


def test_a_placeholder_cannot_be_a_variable(env):
    with pytest.raises(ConfigError, match="table_name is filled in by sinks"):
        env("", table_name="x")


def test_includes_are_relative_to_their_file_and_keep_their_lines(project, env):
    project.write("parts/a.conf", 'a = 1\ninclude required(file("b.conf"))')
    project.write("parts/b.conf", "\nb = 2")
    found = env('include "parts/a"\ninclude "absent.conf"\na = 3')
    assert found == {"a": 3, "b": 2}
    assert str(found.locate(["b"])).endswith("parts/b.conf:2")


@pytest.mark.parametrize(
    "include",
    [
        'url("http://127.0.0.1:9/a")',
        'required(url("file:///a"))',
        '"https://127.0.0.1:9/a"',
        'package("os:a")',
    ],
)
def test_url_includes_are_refused_at_any_depth(project, env, include):
    project.write("inner.conf", f"a {{ b = [{{\ninclude {include} }}] }}")
    with pytest.raises(ConfigError, match=r"inner.conf:2: only local files can be included"):
        env('include "inner.conf"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = 1\nb = { c = 1", ":1: this '{' is never closed"),
        ("a = [1\n}", ":2: expected ']', to close the '[' of line 1"),
        ('\na = "open', ":2: this string is never closed"),
        ('\n\na = "\\001"', ":3: this string has an escape that JSON lacks"),
        ("url = jdbc:sqlite:x", ":1: unexpected ':'. Put the value in double quotes"),
        ("a = decimal(10,2)", ":1: expected '=' or '{' after the name"),
        ("password = hunter*2", ":1: a special character stands outside quotes"),
        ("a = [1,,2]", ":1: expected a value"),
        ("a = ${x:5}", ":1: a default works only inside double quotes"),
        ("\na = ${missing}", ":2: ${missing} has no value. Pass `-i missing=...`"),
        ("a = ${env.b}, b = 1", "write ${env->b}"),
        ("a = ${env->b}, b = ${env->a}", "without a cycle"),
        ("a = x [1]", ":1: text, lists and blocks cannot be joined"),
        ('include required("absent.conf")', ":1: there is no file"),
        ('include "j.conf"', ":1: "),
        ("a = " + "[" * 100_000, "nest more than 32 levels"),
        ("a->" * 100 + "b = 1", "nests more than 32 levels"),
        ("# " + "x" * 1_000_000, "1,000,000 bytes at most"),
        ("a = [" + "1," * 60_000 + "]", "more than 100,000 names"),
        ("a0 = xx\n" + "".join(f"a{n + 1} = ${{env->a{n}}}${{env->a{n}}}\n" for n in range(60)), "too large"),
        ("".join(f"a{n} = ${{env->a{n + 1}}}\n" for n in range(2000)), "chained too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_give_the_line_and_the_fix(env, text, message):
    with pytest.raises(ConfigError) as raised:
        env(text)
    assert message in str(raised.value)
    assert "j.conf" in str(raised.value)
    assert "hunter" not in str(raised.value)


def test_the_deepest_nesting_allowed_is_read(env):
    assert json.dumps(env("a {" * 31 + "}" * 31)).count("{") == 32
