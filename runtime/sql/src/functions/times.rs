//! Functions of dates and times. An instant's parts are those in UTC.

use std::borrow::Cow;

use brooklet_record::fields::{Written, Zone};
use brooklet_record::text::{quote, suggest};
use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::function::{Function, function};
use crate::value::MomentKind::{self, Instant, Local};
use crate::value::{DAY, Interval, Moment, Outcome, SECOND, Value};

const CHECK_UNIT: fn(&str) -> Result<(), String> = |unit| Interval::unit(unit).map(drop);

pub(super) static ALL: &[Function] = &[
    function(&["date_part"], 2..=2, |it, _| part(&it[0].text(), &it[1]))
        .checking(0, |name| part(name, &Value::Integer(0)).map(drop)),
    function(&["year"], 1..=1, |it, _| part("year", &it[0])),
    function(&["quarter"], 1..=1, |it, _| part("quarter", &it[0])),
    function(&["month"], 1..=1, |it, _| part("month", &it[0])),
    function(&["week"], 1..=1, |it, _| part("week", &it[0])),
    function(&["day"], 1..=1, |it, _| part("day", &it[0])),
    function(&["dayofweek"], 1..=1, |it, _| part("dow", &it[0])),
    function(&["isodow"], 1..=1, |it, _| part("isodow", &it[0])),
    function(&["dayofyear"], 1..=1, |it, _| part("doy", &it[0])),
    function(&["hour"], 1..=1, |it, _| part("hour", &it[0])),
    function(&["minute"], 1..=1, |it, _| part("minute", &it[0])),
    function(&["second"], 1..=1, |it, _| part("second", &it[0])),
    function(&["epoch"], 1..=1, |it, _| part("epoch", &it[0])),
    function(&["epoch_ms"], 1..=1, |it, _| match it[0].number() {
        Ok(millis) => Moment::new(i128::from(millis.whole()?) * 1000, Local).map(Value::Moment),
        Err(_) => {
            micros_of(&it[0]).map(|micros| Value::Integer((micros + 500 * micros.signum()) / 1000))
        }
    }),
    function(&["epoch_us"], 1..=1, |it, _| micros_of(&it[0]).map(Value::Integer)),
    function(&["to_timestamp"], 1..=1, |it, _| match it[0].double()? * SECOND as f64 {
        micros if micros.is_nan() => it[0].is_no("a time"),
        micros => Moment::new(micros.round_ties_even() as i128, Instant).map(Value::Moment),
    }),
    function(&["make_date"], 3..=3, |it, _| {
        let (year, month, day) = (it[0].whole()?, it[1].whole()?, it[2].whole()?);
        let date =
            || Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
        let date = date().ok_or_else(|| format!("there is no day {year}-{month}-{day}"))?;
        Moment::of_civil(date.into(), MomentKind::Date).map(Value::Moment)
    }),
    function(&["date_trunc"], 2..=2, |it, _| {
        bucket(Interval::unit(&it[0].text())?, it[1].moment()?.with_time_of_day())
    })
    .checking(0, CHECK_UNIT),
    function(&["time_bucket"], 2..=2, |it, _| bucket(it[0].interval()?, it[1].moment()?)),
    function(&["date_diff", "datediff"], 3..=3, |it, _| {
        let (unit, start, end) = (Interval::unit(&it[0].text())?, it[1].moment()?, it[2].moment()?);
        Ok(match unit.days {
            7 => (end.micros.div_euclid(DAY) - start.micros.div_euclid(DAY)) / 7,
            _ => steps_to(end, unit) - steps_to(start, unit),
        }
        .into())
    })
    .checking(0, CHECK_UNIT),
    function(&["timezone"], 2..=2, |it, _| {
        let (zone, moment) = (Zone::parse(&it[0].text())?, it[1].moment()?);
        let convert = if moment.kind == Instant { Moment::shown_in } else { Moment::placed_in };
        convert(moment, zone.rules()).map(Value::Moment)
    })
    .checking(0, |zone| Zone::parse(zone).map(drop)),
    function(&["strftime"], 2..=2, |it, budget| {
        let format = it[1].text();
        budget.spend(128 * format.len())?;
        write(it[0].moment()?, &format)
    })
    .checking(1, |format| write(Moment { micros: 0, kind: Local }, format).map(drop)),
    function(&["strptime"], 2..=2, |it, _| read(&it[0].text(), &it[1].text())),
    function(&["try_strptime"], 2..=2, |it, _| {
        Ok(read(&it[0].text(), &it[1].text()).unwrap_or_default())
    }),
    function(&["INTERVAL"], 2..=2, |it, _| {
        Interval::unit(&it[1].text())?.times(it[0].whole()?).map(Value::Interval)
    })
    .checking(1, CHECK_UNIT),
];

type Part = fn(jiff::civil::DateTime) -> i64;

const PARTS: [(&str, Part); 16] = [
    ("year", |it| it.year().into()),
    ("isoyear", |it| it.date().iso_week_date().year().into()),
    ("quarter", |it| ((it.month() + 2) / 3).into()),
    ("month", |it| it.month().into()),
    ("week", |it| it.date().iso_week_date().week().into()),
    ("day", |it| it.day().into()),
    ("dow", |it| it.weekday().to_sunday_zero_offset().into()),
    ("dayofweek", |it| it.weekday().to_sunday_zero_offset().into()),
    ("isodow", |it| it.weekday().to_monday_one_offset().into()),
    ("doy", |it| it.day_of_year().into()),
    ("dayofyear", |it| it.day_of_year().into()),
    ("hour", |it| it.hour().into()),
    ("minute", |it| it.minute().into()),
    ("second", |it| it.second().into()),
    ("millisecond", |it| 1000 * i64::from(it.second()) + i64::from(it.millisecond())),
    ("microsecond", |it| {
        SECOND * i64::from(it.second()) + i64::from(it.subsec_nanosecond() / 1000)
    }),
];

fn micros_of(value: &Value<'_>) -> Result<i128, String> {
    match value {
        Value::Interval(interval) => Ok(interval.length()),
        other => Ok(other.moment()?.micros.into()),
    }
}

fn part(name: &str, of: &Value<'_>) -> Outcome<'static> {
    if name.eq_ignore_ascii_case("epoch") {
        return Ok(Value::Double(micros_of(of)? as f64 / SECOND as f64));
    }
    let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
    match PARTS.iter().find(|(known, _)| known.eq_ignore_ascii_case(singular)) {
        Some((_, part)) => Ok(part(of.moment()?.civil()).into()),
        None => {
            let hint = suggest(name, PARTS.iter().map(|(name, _)| *name).chain(["epoch"]));
            Err(format!("a time has no part {}{hint}", quote(name.as_bytes())))
        }
    }
}

/// DuckDB's buckets are counted from the year 2000, or from its first Monday.
const FIRST_MONDAY: i64 = 10_959 * DAY;

fn steps_to(moment: Moment, width: Interval) -> i64 {
    if width.months == 0 {
        return i128::from(moment.micros - FIRST_MONDAY).div_euclid(width.length()) as i64;
    }
    let civil = moment.civil();
    let months = 12 * (i64::from(civil.year()) - 2000) + i64::from(civil.month()) - 1;
    months.div_euclid(width.months.into())
}

fn bucket(width: Interval, moment: Moment) -> Outcome<'static> {
    if width.length() <= 0 || (width.months != 0 && (width.days, width.micros) != (0, 0)) {
        return Err(
            "a bucket is some months, or some days and less, and longer than nothing".into()
        );
    }
    let micros = FIRST_MONDAY - if width.months == 0 { 0 } else { 2 * DAY };
    let start = width.times(steps_to(moment, width))?.after(Moment { micros, kind: Local })?;
    Ok(Value::Moment(start.to(moment.kind)))
}

/// DuckDB has letters of its own for parts of a second.
fn translated(format: &str) -> Cow<'_, str> {
    if !format.bytes().any(|letter| matches!(letter, b'f' | b'g' | b'n')) {
        return format.into();
    }
    let parts = format
        .split("%%")
        .map(|part| part.replace("%f", "%6f").replace("%g", "%3f").replace("%n", "%9f"));
    Vec::from_iter(parts).join("%%").into()
}

fn write(moment: Moment, format: &str) -> Outcome<'static> {
    let format = translated(format);
    let written = match TimeZone::UTC.to_zoned_datetime(moment.civil()) {
        Ok(zoned) => strtime::format(&*format, &zoned),
        Err(_) => strtime::format(&*format, moment.civil()),
    };
    written.map(Value::from).map_err(|error| error.to_string())
}

fn read(text: &str, format: &str) -> Outcome<'static> {
    let written =
        Written::by_pattern(&translated(format), text.trim_ascii()).map_err(|problem| {
            format!(
                "{} does not fit {}: {problem}",
                quote(text.as_bytes()),
                quote(format.as_bytes())
            )
        })?;
    let kind = if written.offset.is_some() { Instant } else { Local };
    Moment::of_written(written, kind).map(Value::Moment)
}
