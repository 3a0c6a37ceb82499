from xml.etree import ElementTree

import pytest

from tests.support.project import fixed_rows


def source(options=""):
    return f"LocalFile {{ path = in.xml, file_format_type = xml, {options} }}"


def test_rows_are_found_at_any_depth(project, rows):
    project.write(
        "in.xml",
        '<a xmlns:p="u"><r n="1"><s> x &amp; <![CDATA[<y>]]></s><m>{"k": 1}</m></r><b><p:r n="2"><s/><m/></p:r></b></a>',
    )
    declared = 'xml_row_tag = r, schema.fields { n = int, s = string, m = "map<string, int>" }'
    assert rows(source(declared)) == [
        {"n": 1, "s": " x & <y>", "m": [("k", 1)]},
        {"n": 2, "s": "", "m": None},
    ]
    assert [row["s"] for row in rows(source(f"{declared}, xml_use_attr_format = true"))] == [None, None]
    assert [row["n"] for row in rows(source(f"{declared}, xml_use_attr_format = false"))] == [None, None]


def test_rows_inside_rows(project, rows):
    project.write("in.xml", '<a><r n="1"><r n="2"/><x><r n="3"/></x></r></a>')
    assert sorted(row["n"] for row in rows(source("xml_row_tag = r, xml_use_attr_format = true"))) == [
        1,
        2,
        3,
    ]
    project.write("in.xml", "<a><r><n>1</n><r><n>2</n></r></r></a>")
    assert sorted(row["n"] for row in rows(source("xml_row_tag = r, schema.fields { n = int }"))) == [1, 2]


@pytest.mark.parametrize("encoding", ["GBK", "UTF-16"])
def test_columns_and_the_encoding_come_from_the_file(project, rows, encoding):
    body = '<all><one id="1"><zip>007</zip><at><city>北京</city></at></one><one id="2"/></all>'
    project.write("in.xml", f'<?xml version="1.0" encoding="{encoding}"?>{body}'.encode(encoding))
    assert rows(source()) == [
        {"id": 1, "zip": "007", "at.city": "北京"},
        {"id": 2, "zip": None, "at.city": None},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY x "y"><!ENTITY z "&x;&x;">]><a><r><n>&z;</n></r></a>', "XML entities"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "job.conf">]><a><r><n>&x;</n></r></a>', "XML entities"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><r n="1&x;"/></a>', "XML entities"),
        ("<a>\n<r><n>1</n></r>\n<r><n>x</n></r></a>", "in.xml line 3: the value is not a valid int"),
        ("<a>\n<r><n>1</n><n>2</n></r></a>", "line 2: the field is repeated"),
        ("<a>\n<r><n><b>1</b></n></r></a>", "line 2: the field has elements inside"),
        ("<a>\n<r><n>1</n></r>", "line 2: this is not well-formed XML"),
        ("<a>" * 300, "nest over 256 deep"),
    ],
    ids=range(8),
)
def test_bad_input_is_named(project, text, message):
    project.write("in.xml", text)
    assert message in project.error(source("schema.fields { n = int }"), "Calling {}")


@pytest.mark.parametrize("as_attributes", [True, False])
def test_output_is_read_by_another_parser(project, as_attributes):
    options = (
        f"xml_use_attr_format = {as_attributes}, xml_root_tag = all, xml_row_tag = one, encoding = latin-1"
    )
    project.run(
        fixed_rows('s = string, l = "array<int>", z = int', r'"é<\"&\r\n\t", [1], null'),
        f"LocalFile {{ path = out, file_format_type = xml, {options} }}",
    )
    [file] = (project / "out").glob("*.xml")
    [row] = root = ElementTree.parse(file).getroot()
    assert (root.tag, row.tag) == ("all", "one")
    fields = row.attrib if as_attributes else {child.tag: child.text for child in row}
    assert fields == {"s": 'é<"&\r\n\t', "l": "[1]"}


def test_what_xml_cannot_hold_is_refused(project):
    sink = "LocalFile { path = out, file_format_type = xml }"
    assert "column 's', row 2: XML cannot hold" in project.error(
        fixed_rows("s = string", "a", r'"\u0001"'), sink
    )
    assert "'a b' cannot be a name" in project.error(fixed_rows('"a b" = int', 1), sink)
