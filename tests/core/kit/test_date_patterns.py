import pytest

from seatunnel_core.kit.java.date_patterns import date_tokens


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        ("yyyyMM-dd", ["<yyyy>", "<MM>", "-", "<dd>"]),
        ("d'T'H", ["<d>", "T", "<H>"]),
        ("h 'o''clock'", ["<h>", " ", "o'clock"]),
        ("''yy年", ["'", "<yy>", "年"]),
        ("d'M", ["<d>", "", "<M>"]),
    ],
)
def test_a_pattern_is_fields_and_text(pattern, parts):
    assert [
        f"<{token.spelling}>" if token.is_field else token.text for token in date_tokens(pattern)
    ] == parts
