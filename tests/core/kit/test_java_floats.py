import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatunnel_core.kit.java.floats import render_java_floats
from tests.support.project import fixed_rows

SPELLED = ["1.0E10", "-1.23456785E7", "9999999.0", "0.001", "1.0E-4", "-2.5E-300", "0.0", "NaN"]


@pytest.mark.parametrize("kind", ["text", "csv", "xml"])
def test_a_file_spells_floats_as_seatunnel_does(project, kind):
    source = fixed_rows("x = double", *(repr(float(text)).replace("nan", "NaN") for text in SPELLED))
    project.run(source, f"LocalFile {{ path = out, file_format_type = {kind} }}")
    (file,) = (project / "out").iterdir()
    assert re.sub("<[^>]*>", " ", file.read_text()).split() == SPELLED


@given(st.data(), st.sampled_from([32, 64]))
def test_the_text_reads_back(data, width):
    numbers = data.draw(st.lists(st.none() | st.floats(width=width, allow_nan=False), min_size=20))
    array = pa.array(numbers, f"float{width}")
    texts = render_java_floats(array)
    assert texts.cast(array.type) == array
    for text in filter(None, texts.to_pylist()):
        assert re.fullmatch(r"-?(\d{1,7}\.\d+|[1-9]\.(0|\d*[1-9])E-?[1-9]\d*|Infinity)", text)
