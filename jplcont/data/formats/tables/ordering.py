"""Turns a column of positions or times, however spelled, into numbers that sort the same way."""

import re
from datetime import UTC, datetime
from typing import NoReturn

import numpy as np
import polars as pl

from jplcont.data.formats.problems import quoted
from jplcont.errors import InputError

_MOST_SECONDS = 1e11  # the year 5138, or 1973 in milliseconds
_GROUPED = r"^\d{1,3}(?:[.,' ]\d{3})+$"
_ROUNDED_BY_SPREADSHEET = r"^\d[.,]\d{1,5}E\+1\d$"
_ISO_FORMATS = [
    f"%Y-%m-%d{between}%H:%M:%S%.f{zone}" for between in "T " for zone in ("", "Z", "%#z")
]
_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>.*?)"
    r"(?:(?:^|T|,? (?:at )?)(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)? ?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?$"
)
_CLEAR_DATES = ["%Y %m %d", "%Y%m%d", "%Y %b %d"] + [
    f"{day_and_month} {year}"
    for day_and_month in ("%d %b", "%d %B", "%b %d", "%B %d")
    for year in ("%Y", "%y")
]
_DAY_FIRST = ["%d %m %Y", "%d %m %y"]
_MONTH_FIRST = ["%m %d %Y", "%m %d %y"]


def seconds_of(values: pl.Series, rows: pl.Series) -> np.ndarray:
    """Dates as seconds since 1970. Numbers count those, or by their size a thousandth and so on."""
    if values.dtype in (pl.Date, pl.Datetime):
        return sort_keys(values.dt.epoch("us"), rows) / 1e6
    return _in_seconds(sort_keys(values, rows, absolute=True))


def _in_seconds(numbers: np.ndarray) -> np.ndarray:
    unit, largest = 1, numbers.max(initial=0)
    while largest / unit > _MOST_SECONDS:
        unit *= 1000
    return numbers / unit


def moment_of(text: str) -> float:
    """
    >>> moment_of("2024-01-31"), moment_of("1706659200000"), moment_of("2024-01-31T01:00+01:00")
    (1706659200.0, 1706659200.0, 1706659200.0)
    """
    if re.fullmatch(r"\d+(\.\d*)?", text):
        return float(_in_seconds(np.array(float(text))))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"--split.time={text} is neither a timestamp nor a date like 2024-01-31"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def sort_keys(values: pl.Series, rows: pl.Series, *, absolute: bool = False) -> np.ndarray:
    """`values` is named after its column; `rows` numbers them for messages.

    Unless the keys are to be `absolute`, a date may be ambiguous if its place in the order is not.
    """
    if values.has_nulls():
        _refuse(values, rows, values.is_null(), "has no position or time")
    if values.dtype != pl.String:
        return _finite(values.to_physical(), values, rows)
    whole = values.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return whole.to_numpy()
    for form in _ISO_FORMATS:
        if not values.head(1).str.to_datetime(form, strict=False).has_nulls():
            times = values.str.to_datetime(form, strict=False, cache=False)
            if not times.has_nulls():
                return times.dt.epoch("us").to_numpy() / 1e6
    values = values.str.normalize("NFKC").str.replace_all("\N{MINUS SIGN}", "-", literal=True)
    dates = values.head(100).str.contains(r"\d:\d|\d[-/]\d|^\d\d?\.\d\d?\.\d|[A-Za-z]{3}.*\d\d$")
    if 2 * dates.sum() > len(dates):
        return _times(values, rows, absolute)
    return _numbers(values, rows)


def _refuse(values: pl.Series, rows: pl.Series, wrong: pl.Series, problem: str) -> NoReturn:
    place = int(wrong.arg_true()[0])
    cell = "an empty cell" if values[place] is None else quoted(values[place])
    raise InputError(
        f"row {rows[place]}: {cell} in column {quoted(values.name)} {problem}. Correct it, name "
        "another column with --columns.order, or keep the file's order with --columns.order=none"
    )


def _finite(numbers: pl.Series, values: pl.Series, rows: pl.Series) -> np.ndarray:
    wrong = ~numbers.cast(pl.Float64).is_finite().fill_null(False)
    if wrong.any():
        _refuse(values, rows, wrong, "is not a position or a time")
    return numbers.to_numpy()


def _numbers(values: pl.Series, rows: pl.Series) -> np.ndarray:
    rounded = values.str.contains(_ROUNDED_BY_SPREADSHEET)
    if 2 * rounded.sum() > len(values):
        _refuse(values, rows, rounded, "is a time that a spreadsheet has rounded")
    grouped = values.str.contains(_GROUPED)
    plain = values.str.replace(",", ".", literal=True)
    if grouped.any() and (grouped | values.str.contains(r"^\d{1,3}$")).all():
        if not grouped.all() and not values.str.contains(r"[' ]|[.,].*[.,]").any():
            _refuse(values, rows, grouped, "is ambiguous: a position in thousands, or a fraction")
        plain = values.str.replace_all(r"\D", "")
    return _finite(plain.cast(pl.Float64, strict=False), values, rows)


def _times(values: pl.Series, rows: pl.Series, absolute: bool) -> np.ndarray:
    parts = values.str.extract_groups(_MOMENT).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (number("hour") % 12 + 12 * (half == "pm")).fill_null(number("hour"))
    zone = 60 * number("zone_hours") + number("zone_minutes")
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    seconds = parts.select((60 * hour + number("minute") - zone) * 60 + number("second"))

    dates = parts["date"].fill_null("")
    distinct = dates.unique(maintain_order=True).to_list()
    day_first = _day_numbers(distinct, _DAY_FIRST)
    # Nobody writes the month first with dots.
    has_dots = bool(re.match(r"\d+\.", distinct[0]))
    month_first = {} if has_dots else _day_numbers(distinct, _MONTH_FIRST)
    readings = [
        dates.replace_strict(days, return_dtype=pl.Float64) * 86_400 + seconds.to_series()
        for days in (day_first, month_first)
        if len(days) == len(distinct)
    ]
    if not readings:
        wrong = distinct[max(len(day_first), len(month_first))]
        _refuse(values, rows, dates == wrong, "is not a position, or a date like those above it")
    first, last = (one if absolute else one.rank() for one in (readings[0], readings[-1]))
    if day_first != month_first and not first.equals(last):
        problem = "is an ambiguous date: day or month may be first, so write it as 2024-01-31"
        _refuse(values, rows, readings[0] != readings[-1], problem)
    return readings[0].to_numpy()


def _day_numbers(dates: list[str], numeric_forms: list[str]) -> dict[str, int]:
    """The day number of each date up to the first that no form fits."""
    days: dict[str, int] = {}
    for date in dates:
        words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", re.sub(r"[\s./,-]+", " ", date)).strip()
        for form in _CLEAR_DATES + numeric_forms:
            try:
                days[date] = datetime.strptime(words, form).toordinal() - 719_163  # from 1970
                break
            except ValueError:
                continue
        else:
            break
    return days
