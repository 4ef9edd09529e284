"""Tables as users have them, and what the encoder makes of them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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
    "arrow": pa.table(COLUMNS),
    "arrow categories": pa.Table.from_pandas(FRAME.astype({"colour": "category"})),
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


@pytest.mark.parametrize(
    "names",
    [
        [f"case {i}" for i in range(100)],
        [f"case {i // 2}" for i in range(100)],
        [f"user{i // 4}@example.org" for i in range(100)],
    ],
)
def test_identifiers_and_free_text_are_left_out_by_name(names):
    with pytest.warns(UserWarning, match="Column 'id' is left out"):
        assert encode(pd.DataFrame({"x": range(100), "id": names})).shape == (100, 1)


def test_copies_of_rows_do_not_turn_identifiers_into_categories():
    frame = pd.DataFrame({"x": range(100), "id": [f"case {i}" for i in range(100)]})
    with pytest.warns(UserWarning, match="Column 'id' is left out"):
        encoding.fit(pd.concat([frame] * 5), y=np.arange(500) % 100)
    assert encoding.fit(pd.concat([frame] * 5), y=np.arange(500)).n_outputs == 101


def test_of_5000_categories_the_commonest_are_kept_and_the_rest_are_reported():
    names = [f"c{i}" for i in range(5000)] * 3 + ["c4999"] * 5
    with pytest.warns(UserWarning, match="'name' has 5,000 values.* in 2,712 rows"):
        encoder = encoding.fit(pd.DataFrame({"name": names}))
    assert encoder.n_outputs == columns.MOST_CATEGORIES and "name = c4999" in encoder.output_names


AMOUNTS = np.round(np.random.default_rng(0).normal(0, 3000, 40), 2)
DATES = pd.Series(pd.date_range("2020-01-31", periods=40, freq="17D"))


@pytest.mark.parametrize(
    "spelt",
    [
        "${:,.2f}".format,
        "{:.2f}%".format,
        " {:.2f} kg".format,
        lambda value: f"(£{-value:,.2f})" if value < 0 else f"£{value:,.2f}",
        lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", "\N{NO-BREAK SPACE},")),
        lambda value: f"{value:.2f}".replace(".", ","),
    ],
)
def test_amounts_as_people_write_them_are_the_clean_numbers(spelt):
    clean = pd.DataFrame({"x": np.tile(AMOUNTS, 3)})
    encoder = encoding.fit(clean.map(spelt))
    for table in (clean, clean.map(spelt), clean.astype(object)):
        np.testing.assert_allclose(encoder.transform(table), encode(clean), atol=1e-6)


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%Y-%m-%d ", "%d-%m-%Y %H:%M"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y %H:%M:%S +0000"),
    ],
)
def test_dates_as_people_write_them_are_the_clean_dates(layout):
    clean = pd.DataFrame({"day": pd.concat([DATES] * 3)})
    spelt = clean.assign(day=clean["day"].dt.strftime(layout))
    encoder = encoding.fit(spelt)
    for table in (clean, spelt):
        np.testing.assert_array_equal(encoder.transform(table), encode(clean))
    early = (clean["day"].dt.day <= 12).to_numpy()  # alone, these would be ambiguous
    np.testing.assert_array_equal(encoder.transform(spelt[early]), encode(clean)[early])


@pytest.mark.parametrize(
    "names",
    [
        ["1.2.10", "1.3.11"],
        ["10-10-10", "5-10-10"],
        ["2011-12", "2012-13"],
        ["$10K", "$1M"],
        ["MPa", "mPa"],
        ["May", "June"],
        ["1-2", "3-4"],
        ["12A", "12B"],
        ["1.2.3", "1.2.4"],
        ["1st", "2nd"],
    ],
)
def test_names_that_hold_digits_or_months_stay_names(names):
    assert encoding.fit(pd.DataFrame({"x": names})).columns[0].categories == tuple(sorted(names))


@pytest.mark.parametrize(
    ("texts", "clean"),
    [
        (["950 €", "1.200 €", "15.300 €"], [950, 1200, 15300]),
        (["$1,200", "$5,300", "$9,000"], [1200, 5300, 9000]),
        (["01/2015", "07/2015", "02/2016"], pd.to_datetime(["2015-01", "2015-07", "2016-02"])),
        (["2015Q1", "2015Q3", "2016Q2"], pd.to_datetime(["2015-01", "2015-07", "2016-04"])),
        (
            ["13/01/65", "01/01/85", "01/01/05"],
            pd.to_datetime(["1965-01-13", "1985-01-01", "2005-01-01"]),
        ),
    ],
)
def test_text_that_could_be_misread(texts, clean):
    spelt, clean = (pd.DataFrame({"x": values}) for values in (texts, clean))
    np.testing.assert_array_equal(encoding.fit(spelt).transform(clean), encode(clean))
    np.testing.assert_array_equal(encode(spelt), encode(clean))


def test_numbers_among_several_codes_are_names():
    table = pd.DataFrame({"station": [*map(str, range(30)), "c1", "c2", "c3"] * 3})
    with pytest.warns(UserWarning, match="'station' is read as names, since 'c1'"):
        assert encode(table).shape == (99, 33)


def test_codes_with_leading_zeros_are_names():
    assert encode(pd.DataFrame({"shop": [f"{i % 30:03d}" for i in range(90)]})).shape == (90, 30)


@pytest.mark.parametrize(
    ("at_fit", "later"),
    [
        (["Ayr", "Wick"], ["ayr", " WICK "]),
        (["2.50", "3.00"], [2.5, 3.0]),
        (["FALSE", "TRUE"], [False, True]),
        ([False, True], ["FALSE", "true"]),
        (["007", "010"], [7, 10]),
        (["False", "True"], [0, 1]),
        (pd.Categorical([0.1, 0.2]), np.float32([0.1, 0.2])),
        (["None", "Some"], [None, "Some"]),
        (
            ["caf\N{LATIN SMALL LETTER E WITH ACUTE}", "tea"],
            ["cafe\N{COMBINING ACUTE ACCENT}", "tea"],
        ),
    ],
)
def test_another_spelling_at_prediction_is_matched(at_fit, later):
    at_fit, later = (pd.DataFrame({"x": values}) for values in (at_fit, later))
    np.testing.assert_array_equal(encoding.fit(at_fit).transform(later), encode(at_fit))


@pytest.mark.parametrize(
    "values",
    [["AA", "Aa", "aa"], ["AaBb", "AABB", "aabb"], ["None", None, "nan"], ["1.1", "1.10", "2"]],
)
def test_values_that_mean_different_things_stay_apart(values):
    encoded = encode(pd.DataFrame({"x": pd.Series(values, dtype=object)}))
    assert (encoded @ encoded.T == np.eye(3)).all()


def test_a_column_of_mostly_new_values_is_reported():
    encoder = encoding.fit(FRAME)
    with pytest.warns(UserWarning, match="'colour' .* such as 'rot', in 5 of 6 rows"):
        encoder.transform(FRAME.replace({"colour": {"red": "rot", "blue": "blau"}}))
    encoder.transform(FRAME.replace({"colour": {"blue": "green"}}))


@pytest.mark.parametrize(
    ("at_fit", "later", "message"),
    [
        (DATES, np.arange(40), "held dates at fit, but now holds numbers"),
        (DATES, pd.Series(range(40), dtype=object), "holds dates, but also the text '0'"),
        (DATES - DATES[0], np.arange(40), "held durations at fit, but now holds numbers"),
        (np.arange(40), DATES, "held numbers at fit, but now holds dates"),
        (DATES, ["07/02/2016"], "also the text '07/02/2016'"),
        (DATES.dt.strftime("%d/%m/%Y"), ["01/31/2020"], "also the text '01/31/2020'"),
        (["$1", "$2"], ["€1"], "also the text '€1'"),
    ],
)
def test_another_kind_of_value_at_prediction_is_refused(at_fit, later, message):
    with pytest.raises(ValueError, match=f"Column 'x' .*{message}"):
        encoding.fit(pd.DataFrame({"x": at_fit})).transform(pd.DataFrame({"x": later}))


def test_masked_cells_are_gaps():
    masked = np.ma.masked_equal([[1], [2], [-99], [4]], -99)
    np.testing.assert_array_equal(encode(masked), encode([[1], [2], [np.nan], [4]]))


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
        ([f"07/0{i}/2016" for i in range(1, 9)], "Column 'x' .* no day is above 12"),
        (DATES.dt.strftime("%y/%m/%d"), "the year may come first or last"),
        (["950", *(f"{i}.200" for i in range(1, 30))], "may mark thousands or decimals"),
        ([f"{i},250" for i in range(1, 30)], "may mark thousands or decimals"),
        (["31/01/2020", "01/31/2020"], "Column 'x' .* each comes first in some rows"),
        ([*DATES.astype(str), "unknown"], "holds dates, but also the text 'unknown' in row 40"),
        ([f"${i}" for i in range(30)] + ["€3"], "also the text '€3' in row 30"),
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
