import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocterm.model import units
from rocterm.model.text import printable


@given(st.binary())
def test_any_bytes_become_printable(raw):
    assert printable(raw).isprintable()


def test_names_that_differ_in_unprintable_bytes_stay_different():
    names = [b"k\xff", b"k\xfe", b"k\x1b[1m", b"k\x07", "k\u202e".encode(), b"k"]
    assert len({printable(name) for name in names}) == len(names)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (units.duration(None), "-"),
        (units.duration(950), "950 ns"),
        (units.duration(508_200), "508 µs"),
        (units.duration(999_900), "1.0 ms"),
        (units.duration(185 * units.SECOND), "3m 05s"),
        (units.count(41_234), "41.2k"),
        (units.count(0), "0"),
        (units.size(65536), "64.0K"),
        (units.percent(0.613, 1), "61.3%"),
    ],
)
def test_figures_read_well(shown, expected):
    assert shown == expected
