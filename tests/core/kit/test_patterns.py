import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatunnel_core.api import BadValueError
from seatunnel_core.kit.java import patterns
from seatunnel_core.kit.java.patterns import JavaPattern


@pytest.mark.parametrize(
    ("pattern", "text", "marked"),
    [
        (r"\d+", "1٣2", "<1>٣<2>"),
        (r"\w+", "aéb", "<a>é<b>"),
        (r"[\p{Alpha}&&[^b]]", "abc", "<a>b<c>"),
        (r"\p{L}+", "é1", "<é>1"),
        (r"\Q.*\E", "a.*", "a<.*>"),
        (r"\u0001|\x41|\0102", "\x01AB", "<\x01><A><B>"),
        (r"(?<x>a)\k<x>", "aaa", "<aa>a"),
        (r"a++b", "aab", "<aab>"),
        (r".+", "a\rb", "<a>\r<b>"),
        (r"(?s).+", "a\rb", "<a\rb>"),
        (r"a$", "a\n", "<a>\n"),
        (r"^a", "aaa", "<a>aa"),
        (r"b*", "abc", "<>a<b><>c<>"),
        (r"[^\S\n]", "a \n", "a< >\n"),
    ],
)
def test_a_pattern_means_what_it_does_in_java(pattern, text, marked):
    assert JavaPattern(pattern).replace(pa.array([text, None]), "<$0>").to_pylist() == [marked, None]


def test_groups_in_a_replacement():
    pattern = JavaPattern(r"(?<year>\d+)-(\d+)")
    assert pattern.replace(pa.array(["1-2 3-4"]), r"$2/${year}\$$10", first=True).to_pylist() == [
        "2/1$10 3-4"
    ]
    with pytest.raises(ValueError, match="group that the pattern lacks"):
        pattern.parse_replacement("$3")


def test_a_repeated_group_ends_on_its_empty_turn():
    assert JavaPattern("a(b|)+").replace(pa.array(["ab"]), "<$1>").to_pylist() == ["<>"]


PIECES = ["a", "b", ".", "[ab]", r"\s", "(a)", "(b|)", "(,)?", "+", "*", "?", "|", "^", "$", ",", r"\b"]


@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=4),
    st.lists(st.text("ab, \né", max_size=6), min_size=5),
)
def test_both_engines_agree(pieces, texts):
    try:
        fast, slow = JavaPattern("".join(pieces)), JavaPattern("".join(pieces))
    except ValueError:
        return
    slow._fits_arrow = False
    for values in (pa.array([text]) for text in texts):
        results = [
            (
                p.search(values),
                p.search(values, whole=True),
                p.split(values, 3),
                *p.extract(values),
                p.replace(values, "<$0>"),
                p.replace(values, "<$0>", first=True),
            )
            for p in (fast, slow)
        ]
        assert [r.to_pylist() for r in results[0]] == [r.to_pylist() for r in results[1]]


def test_a_pattern_that_never_ends_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS_FOR_A_VALUE", 0.05)
    with pytest.raises(BadValueError, match="Make it simpler") as raised:
        JavaPattern(r"(?=a)(a|aa)+\1[bc]").search(pa.array(["", "a" * 200]))
    assert raised.value.index == 1
