//! Functions of numbers.

use super::function::{Function, function};
use crate::arithmetic::Operator;
use crate::value::{Outcome, Rounding, Value};

pub(super) static ALL: &[Function] = &[
    function(&["abs"], 1..=1, |it, _| match it[0].number()? {
        Value::Double(number) => Ok(Value::Double(number.abs())),
        exact if exact.double()? < 0.0 => Operator::Multiply.apply(&exact, &Value::Integer(-1)),
        exact => Ok(exact),
    }),
    function(&["sign"], 1..=1, |it, _| {
        let number = it[0].double()?;
        Ok(Value::Integer(i128::from(number > 0.0) - i128::from(number < 0.0)))
    }),
    function(&["round"], 1..=2, |it, _| round(it, Rounding::Nearest, f64::round)),
    function(&["trunc"], 1..=2, |it, _| round(it, Rounding::TowardsZero, f64::trunc)),
    function(&["floor"], 1..=1, |it, _| round(it, Rounding::Down, f64::floor)),
    function(&["ceil", "ceiling"], 1..=1, |it, _| round(it, Rounding::Up, f64::ceil)),
    function(&["mod"], 2..=2, |it, _| Operator::Remainder.apply(&it[0], &it[1])),
    function(&["pow", "power"], 2..=2, |it, _| {
        Ok(Value::Double(it[0].double()?.powf(it[1].double()?)))
    }),
    function(&["log"], 1..=2, |it, _| match it {
        [base, number] => Ok(Value::Double(number.double()?.log10() / base.double()?.log10())),
        _ => real(it, f64::log10),
    }),
    function(&["log10"], 1..=1, |it, _| real(it, f64::log10)),
    function(&["log2"], 1..=1, |it, _| real(it, f64::log2)),
    function(&["ln"], 1..=1, |it, _| real(it, f64::ln)),
    function(&["exp"], 1..=1, |it, _| real(it, f64::exp)),
    function(&["sqrt"], 1..=1, |it, _| real(it, f64::sqrt)),
    function(&["sin"], 1..=1, |it, _| real(it, f64::sin)),
    function(&["cos"], 1..=1, |it, _| real(it, f64::cos)),
    function(&["tan"], 1..=1, |it, _| real(it, f64::tan)),
    function(&["asin"], 1..=1, |it, _| real(it, f64::asin)),
    function(&["acos"], 1..=1, |it, _| real(it, f64::acos)),
    function(&["atan"], 1..=1, |it, _| real(it, f64::atan)),
    function(&["atan2"], 2..=2, |it, _| Ok(Value::Double(it[0].double()?.atan2(it[1].double()?)))),
    function(&["degrees"], 1..=1, |it, _| real(it, f64::to_degrees)),
    function(&["radians"], 1..=1, |it, _| real(it, f64::to_radians)),
    function(&["pi"], 0..=0, |_, _| Ok(Value::Double(std::f64::consts::PI))),
    function(&["isnan"], 1..=1, |it, _| Ok(Value::Bool(it[0].double()?.is_nan()))),
    function(&["isfinite"], 1..=1, |it, _| Ok(Value::Bool(it[0].double()?.is_finite()))),
];

fn real(arguments: &[Value<'_>], apply: fn(f64) -> f64) -> Outcome<'static> {
    Ok(Value::Double(apply(arguments[0].double()?)))
}

fn round(
    arguments: &[Value<'_>],
    exactly: Rounding,
    on_doubles: fn(f64) -> f64,
) -> Outcome<'static> {
    let (number, places) = (arguments[0].number()?, arguments.get(1).map_or(Ok(0), Value::whole)?);
    let Some(exact) = number.exact() else {
        let (number, unit) = (number.double()?, 10f64.powi(places.unsigned_abs().min(400) as i32));
        let (rounded, otherwise) = match places < 0 {
            true => {
                (on_doubles(number / unit) * unit, if number.is_finite() { 0.0 } else { number })
            }
            false => (on_doubles(number * unit) / unit, number),
        };
        return Ok(Value::Double(if rounded.is_finite() { rounded } else { otherwise }));
    };
    let rounded = exact.rounded(places, exactly).ok_or_else(|| format!("{number} overflows"))?;
    Ok(if let Value::Integer(_) = number {
        Value::Integer(rounded.digits)
    } else {
        Value::Decimal(rounded)
    })
}
