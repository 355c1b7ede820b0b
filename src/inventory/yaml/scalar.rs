//! What an unquoted scalar means in YAML 1.1, where `yes` is true and `0644` is 420.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

use crate::inventory::node::Kind;

static INTEGER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$").ok()
});
static FLOAT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^(([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$").ok()
});
static TIMESTAMP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?x)^([0-9]{4})-([0-9]{1,2})-([0-9]{1,2}) (?:[Tt]|[\ \t]+) ([0-9]{1,2}):([0-9]{2}:[0-9]{2})(?:\.([0-9]*))?
          (?:[\ \t]*(?:(Z)|([-+])([0-9]{1,2})(?::([0-9]{2}))?))?$",
    )
    .ok()
});

pub fn resolve(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Kind::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => return Kind::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => return Kind::Bool(false),
        _ => {}
    }
    // Names and IPv4 addresses are most of an inventory, and need no regular expression.
    let may_be_numeric = text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.'))
        && text.matches('.').nth(1).is_none();
    let is = |shape: &Option<Regex>| shape.as_ref().is_some_and(|shape| shape.is_match(text));
    if !may_be_numeric {
        Kind::Text(text.into())
    } else if is(&INTEGER) {
        Kind::number(integer(text), text)
    } else if is(&FLOAT) {
        Kind::number(float(text), text)
    } else {
        Kind::Text(timestamp(text).as_deref().unwrap_or(text).into())
    }
}

pub fn integer(text: &str) -> Option<Number> {
    let digits = text.trim_start_matches(['-', '+']).replace('_', "");
    let value = if let Some(binary) = digits.strip_prefix("0b") {
        i128::from_str_radix(binary, 2).ok()?
    } else if let Some(hexadecimal) = digits.strip_prefix("0x") {
        i128::from_str_radix(hexadecimal, 16).ok()?
    } else if digits.starts_with('0') {
        i128::from_str_radix(&digits, 8).ok()?
    } else {
        digits
            .split(':')
            .try_fold(0_i128, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?
    };
    Number::from_i128(if text.starts_with('-') { value.checked_neg()? } else { value })
}

pub fn float(text: &str) -> Option<Number> {
    let digits = text.trim_start_matches(['-', '+']).replace('_', "");
    let value = digits.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    Number::from_f64(if text.starts_with('-') { -value } else { value })
}

/// A date with a time, as Ansible prints it. A date alone is printed as it was written.
fn timestamp(text: &str) -> Option<String> {
    if !text.contains(':') {
        return None;
    }
    let found = TIMESTAMP.as_ref()?.captures(text)?;
    let part = |n| found.get(n).map_or("", |part| part.as_str());
    let mut printed = format!("{}-{:0>2}-{:0>2}T{:0>2}:{}", part(1), part(2), part(3), part(4), part(5));
    let microseconds = format!(".{:0<6.6}", part(6));
    if microseconds != ".000000" {
        printed += &microseconds;
    }
    if !part(7).is_empty() {
        printed += "+00:00";
    } else if !part(8).is_empty() {
        printed += &format!("{}{:0>2}:{:0>2}", part(8), part(9), part(10));
    }
    Some(printed)
}
