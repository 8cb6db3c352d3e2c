import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tunelab.engine.convert.printing import csv_lines

VALUES = st.lists(st.none() | st.text('a,"\r\n§é', max_size=3), max_size=4)


@given(VALUES, st.sampled_from(",§"))
def test_only_empty_text_and_special_characters_are_quoted(values, delimiter):
    def field(value):
        is_plain = value and not set(value) & set(f'"\r\n{delimiter}')
        return value or "" if is_plain or value is None else '"' + value.replace('"', '""') + '"'

    column = pa.array(['",', *values], pa.string()).slice(1)
    lines = csv_lines([column, column], delimiter).to_pylist()
    assert lines == [field(value) + delimiter + field(value) for value in values]
