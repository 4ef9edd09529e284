import numpy as np
import pandas as pd
import pytest

from jaxnn.tabular import dates, encoding

WEEK = tuple(range(7))


def encoder_of(stamps):
    return encoding.fit(pd.DataFrame({"when": stamps}), reads_calendars=True)


@pytest.mark.parametrize(
    ("step", "count", "weekdays", "cycles"),
    [
        ("D", 800, WEEK, (dates.YEAR,)),
        ("D", 200, WEEK, ()),
        ("B", 200, WEEK[:5], ()),
        ("h", 500, WEEK, (dates.DAY,)),
        ("h", 100, (), (dates.DAY,)),
        ("5h", 2000, WEEK, (dates.YEAR, dates.DAY)),
        ("W", 200, (), (dates.YEAR,)),
        ("MS", 40, (), (dates.YEAR,)),
        ("QE", 40, (), (dates.YEAR,)),
        ("YS", 40, (), ()),
        ("min", 900, (), ()),
    ],
)
def test_dates_give_only_the_cycles_that_they_go_round(step, count, weekdays, cycles):
    encoder = encoder_of(pd.date_range("2019-03-04", periods=count, freq=step))
    calendar = encoder.columns[0].calendar or dates.Calendar()
    assert (calendar.weekdays, calendar.cycles) == (weekdays, cycles)


@pytest.mark.parametrize("start", ["1961-05-01", "2021-05-01"])
def test_the_inputs_agree_with_pandas(start):
    stamps = pd.date_range(start, periods=3000, freq="7h")
    frame = pd.DataFrame({"shop": ["a", "b"] * 1500, "when": stamps, "price": np.arange(3000)})
    frame.loc[0, "when"] = None
    encoder = encoding.fit(frame, reads_calendars=True)
    inputs = pd.DataFrame(encoder.transform(frame), columns=encoder.output_names)
    assert inputs.filter(like="when").iloc[0].tolist() == [0, 1] + [0] * 15
    inputs, stamps = inputs[1:], stamps[1:]
    for day in set(stamps.day_name()):
        assert (inputs[f"when = {day}"] == (stamps.day_name() == day)).all()
    for name, expected, tolerance in [
        ("time of day sin 2", np.sin(4 * np.pi * stamps.hour / 24), 1e-5),
        ("season cos 1", np.cos(2 * np.pi * (stamps.day_of_year - 0.5) / 365), 0.03),
    ]:
        np.testing.assert_allclose(inputs[f"when {name}"], expected, atol=tolerance)
    narrow, kept = encoder.narrowed(np.array([encoder.output_names.index("when = Monday")]))
    np.testing.assert_array_equal(narrow.transform(frame), encoder.transform(frame)[:, kept])


@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/New_York"])
def test_summer_time_moves_no_date_to_another_weekday(zone):
    stamps = pd.date_range("2020-01-01", periods=300, tz=zone)
    flags = encoder_of(stamps).transform(pd.DataFrame({"when": stamps}))[:, 1:]
    assert (
        len(set(zip(flags.argmax(axis=1), stamps.day_of_week, strict=True))) == flags.shape[1] == 7
    )
