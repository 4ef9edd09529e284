"""Tables as users have them, and what the encoder makes of them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxnn.tabular import columns, encoding

COLUMNS = {
    "size": [1.0, 2.0, None, 4.0, 5.0, 3.0],
    "colour": ["red", "blue", None, "red", "red", "blue"],
    "sold": [True, False, True, False, True, False],
    "empty": [None] * 6,
}
# size: median 3, quartiles 2 and 4. sold: median 0.5, quartiles 0 and 1.
EXPECTED = [
    [-1.0, 0.5, 0, 0, 0, 1],
    [-0.5, -0.5, 0, 0, 1, 0],
    [0.0, 0.5, 1, 1, 0, 0],
    [0.5, -0.5, 0, 0, 0, 1],
    [1.0, 0.5, 0, 0, 0, 1],
    [0.0, -0.5, 0, 0, 1, 0],
]
FRAME = pd.DataFrame(COLUMNS)
FORMS = {
    "pandas": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "objects": FRAME.astype(object),
    "categories": FRAME.astype({"colour": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categories": pl.DataFrame(COLUMNS).cast({"colour": pl.Categorical}),
    "array": FRAME.to_numpy(),
    "lists": [list(row) for row in zip(*COLUMNS.values(), strict=True)],
}


def encode(table):
    return encoding.fit(table).transform(table)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_hand_worked_matrix(form):
    assert encode(FORMS[form]).tolist() == EXPECTED
    assert encoding.fit(FRAME).transform(FORMS[form]).tolist() == EXPECTED


def test_output_names():
    assert encoding.fit(FRAME).output_names == [
        "size",
        "sold",
        "size missing",
        "colour missing",
        "colour = blue",
        "colour = red",
    ]


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32])
def test_number_types_and_layouts_agree_and_stay_untouched(dtype):
    x = np.random.default_rng(0).integers(0, 255, (40, 3))
    given = np.asfortranarray(x.astype(dtype))
    given.flags.writeable = False
    np.testing.assert_array_equal(encode(given), encode(x.astype(float)))


@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
def test_columns_are_matched_by_name(names):
    frame = pd.DataFrame([[1, 10], [2, 40], [4, 20]], columns=names)
    encoder = encoding.fit(frame)
    np.testing.assert_array_equal(encoder.transform(frame[names[::-1]]), encoder.transform(frame))
    with pytest.raises(ValueError, match=rf"Missing: \['{names[1]}'\]. Not seen at fit: \['new'\]"):
        encoder.transform(frame[names[:1]].assign(new=1))


def test_what_is_new_at_prediction_is_neutral():
    row = pd.DataFrame({"size": [3], "colour": ["green"], "sold": [None], "empty": ["full"]})
    assert not encoding.fit(FRAME).transform(row).any()


def test_a_category_is_the_same_as_an_integer_or_a_float():
    encoder = encoding.fit(pd.DataFrame({"code": pd.Categorical([7, 8])}))
    assert encoder.transform(pd.DataFrame({"code": [8.0, np.nan, 7.0]})).tolist() == [
        [0, 1],
        [0, 0],
        [1, 0],
    ]


DAYS = [datetime.datetime(2024, 1, day) for day in (1, 2, 3, 4, 5)] + [None]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"day": DAYS}),
        pd.DataFrame({"day": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")}),
        pd.DataFrame({"day": [day and day.date() for day in DAYS]}),
        pd.DataFrame({"day": [day and day.isoformat() for day in DAYS]}),
        pd.DataFrame({"day": [day and day.isoformat() + "+02:00" for day in DAYS]}),
        pd.DataFrame({"wait": [day and day - DAYS[0] for day in DAYS]}),
        pl.DataFrame({"day": DAYS}).cast(pl.Date),
    ],
)
def test_dates_are_numbers(table):
    assert encode(table).T.tolist() == [[-1, -0.5, 0, 0.5, 1, 0], [0, 0, 0, 0, 0, 1]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("times", [DAYS[:5], [day - DAYS[0] for day in DAYS[:5]]])
def test_dates_beside_numbers_keep_their_unit(frame, times):
    table = frame({"time": times, "x": [1.0, 2.0, 3.0, 4.0, 5.0]})
    assert encode(table).T.tolist() == [[-1, -0.5, 0, 0.5, 1]] * 2


def test_identifiers_and_free_text_are_left_out_by_name():
    frame = pd.DataFrame({"x": range(100), "id": [f"case {i}" for i in range(100)]})
    with pytest.warns(UserWarning, match="Column 'id' is left out"):
        assert encode(frame).shape == (100, 1)


def test_of_5000_categories_the_commonest_are_kept():
    names = [f"c{i}" for i in range(5000)] * 2 + ["c4999"] * 5
    encoder = encoding.fit(pd.DataFrame({"name": names}))
    assert encoder.n_outputs == columns.MOST_CATEGORIES and "name = c4999" in encoder.output_names


def test_numbers_saved_as_text_are_numbers():
    values = np.arange(30) / 2
    np.testing.assert_array_equal(
        encode(pd.DataFrame({"x": values.astype(str)})), encode(values[:, None])
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            [*map(str, range(30)), "?"],
            r"Column 'x' holds numbers, but also the text '\?' in row 30",
        ),
        ([f"{i},5" for i in range(30)], "Column 'x' holds numbers, but also the text '0,5'"),
        ([1.0, -np.inf], "Column 'x' holds an infinite value in row 1"),
        ([], "no rows"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(values, message):
    with pytest.raises(ValueError, match=message):
        encode(pd.DataFrame({"x": values}))


def test_a_table_past_the_limit_is_refused_before_allocating():
    huge = np.broadcast_to(np.int8(1), (2**21 + 1, 1024))
    with pytest.raises(ValueError, match="beyond the limit"):
        encoding.fit(huge[:2]).transform(huge)
