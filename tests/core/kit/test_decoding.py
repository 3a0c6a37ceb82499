import pytest

from seatunnel_core.kit.decoding import western_text, wide_encoding


def as_western(data):
    with pytest.raises(UnicodeDecodeError) as raised:
        data.decode()
    return western_text(data, raised.value)


@pytest.mark.parametrize(
    "word",
    ["é", "€", "½", "pää", "ÉTÉ", "SOCIÉTÉ\u2019S", "Acme™", "1\xa0234", "tekstilohkouudelleenjärjestely"],
)
@pytest.mark.parametrize("form", ["{}", "1\1{}\0012\n" * 50, '{{"a":["{}"]}}'], ids=["alone", "text", "json"])
def test_western_text_is_read_whatever_surrounds_it(word, form):
    text = form.replace("{}", word)
    assert as_western(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "data", ["José".encode() + b" \xe9", b"\xe9 " + "it\u2019s".encode(), b"caf\xe9 \x81"]
)
def test_damaged_text_is_not_western(data):
    assert as_western(data) is None


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("я и он у большого деревянного дома", "cp1251"), ("ο ή η το μεγάλο ελληνικό σπίτι", "cp1253")],  # noqa: RUF001
)
def test_another_script_is_not_western_for_starting_with_short_words(text, encoding):
    assert as_western(text.encode(encoding)) is None


@pytest.mark.parametrize(
    "text", ["id,name\n1,Ann\n", "1\0012\0013\n", "name\n" + "😀" * 200, "names\n" + "😀" * 200]
)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-16-le", "utf-16-be"])
def test_wide_encodings_are_told_from_the_start_of_a_file(text, encoding):
    assert wide_encoding(text.encode(encoding), latin_characters=4) == encoding


@pytest.mark.parametrize("head", [b"", b"id,name", b"1\0Ann\0Bo\n", "þú".encode("cp1252")])
def test_other_text_is_not_wide(head):
    assert wide_encoding(head, latin_characters=4) is None
