//! Ansible's filters and tests for text, numbers and booleans.

use std::cmp::Ordering;

use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::{Kwargs, Rest};
use minijinja::{Environment, Error, State, Value};
use regex::{Captures, Regex, RegexBuilder};

use super::convert::{self, defined, invalid, text};
use crate::inventory::{limits, yaml};

type Filtered<T = Value> = Result<T, Error>;
type TextFilter = fn(&str) -> Option<String>;

/// What compiling a regular expression is charged, in steps.
const REGEX_STEPS: u64 = 100;

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter("bool", boolean);
    environment.add_filter("int", integer);
    environment.add_filter("float", |value: &Value, default: Option<f64>| {
        Ok::<_, Error>(number(value)?.or(default).unwrap_or(0.0))
    });
    environment.add_filter("ternary", ternary);
    environment.add_filter("mandatory", |value: &Value, _: Rest<Value>, _: Kwargs| defined(value).cloned());
    environment.add_filter("regex_replace", regex_replace);
    environment.add_filter("regex_search", regex_search);
    environment.add_filter("regex_findall", regex_findall);
    environment.add_filter("urlsplit", urlsplit);
    environment.add_filter("hash", |value: &Value, algorithm: Option<&str>| hash(&text(value)?, algorithm));
    environment.add_filter("to_json", |value: &Value| convert::json(value).map(|value| python_json(&value)));
    environment.add_filter("to_nice_json", to_nice_json);
    for name in ["to_yaml", "to_nice_yaml"] {
        environment.add_filter(name, |value: &Value, _: Kwargs| {
            serde_yaml::to_string(&sorted_json(value)?).map_err(|error| invalid(error.to_string()))
        });
    }
    for name in ["from_json", "from_yaml"] {
        environment.add_filter(name, from_yaml);
    }
    let on_text: [(_, TextFilter); 8] = [
        ("basename", |path| path.rsplit('/').next().map(str::to_owned)),
        ("dirname", |path| Some(dirname(path).to_owned())),
        ("expanduser", |path| {
            match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                Some(rest) => Some(std::env::home_dir()?.to_str()?.to_owned() + rest),
                None => Some(path.to_owned()),
            }
        }),
        ("quote", |word| shlex::try_quote(word).ok().map(Into::into)),
        ("regex_escape", |plain| Some(regex::escape(plain))),
        ("checksum", |plain| hash(plain, None).ok()),
        ("b64encode", |plain| Some(BASE64_STANDARD.encode(plain))),
        ("b64decode", |coded| String::from_utf8(BASE64_STANDARD.decode(coded.trim()).ok()?).ok()),
    ];
    for (name, filter) in on_text {
        environment.add_filter(name, move |value: &Value| {
            filter(&text(value)?).ok_or_else(|| invalid(format!("{name} cannot take this text")))
        });
    }
    for (name, anchored) in [("match", true), ("search", false), ("regex", false)] {
        environment.add_test(name, move |state: &State, value: &Value, pattern: &str, options: Kwargs| {
            let found = compile(state, pattern, &options)?.find(&text(value)?).map(|found| found.start());
            Ok::<_, Error>(found.is_some_and(|start| start == 0 || !anchored))
        });
    }
    for name in ["version", "version_compare"] {
        environment.add_test(name, version);
    }
    environment.add_test("truthy", |value: &Value| defined(value).map(Value::is_true));
    environment.add_test("falsy", |value: &Value| defined(value).map(|value| !value.is_true()));
}

fn boolean(value: &Value) -> Filtered<bool> {
    Ok(matches!(text(value)?.to_lowercase().as_str(), "yes" | "on" | "true" | "1"))
}

fn number(value: &Value) -> Filtered<Option<f64>> {
    Ok(match text(value)?.trim() {
        "True" | "False" if value.as_str().is_none() => Some(f64::from(value.is_true())),
        text => text.parse().ok().filter(|number: &f64| number.is_finite()),
    })
}

/// Jinja's falls back on a default where minijinja's fails.
fn integer(value: &Value, default: Option<i64>, options: Kwargs) -> Filtered<i64> {
    let default = default.or(options.get("default")?).unwrap_or(0);
    let base = options.get::<Option<u32>>("base")?.filter(|base| (2..=36).contains(base)).unwrap_or(10);
    options.assert_all_used()?;
    let digits = text(value)?;
    let digits = digits.trim().trim_start_matches(if base == 16 { "0x" } else { "0o" });
    Ok(i64::from_str_radix(digits, base)
        .ok()
        .or(number(value)?.map(|number| number as i64))
        .unwrap_or(default))
}

fn ternary(value: &Value, yes: &Value, no: &Value, null: Option<Value>) -> Filtered {
    Ok(match null {
        Some(null) if value.is_none() => null,
        _ if defined(value)?.is_true() => yes.clone(),
        _ => no.clone(),
    })
}

fn compile(state: &State, pattern: &str, options: &Kwargs) -> Filtered<Regex> {
    state.consume_fuel(REGEX_STEPS)?;
    let mut builder = RegexBuilder::new(pattern);
    builder.case_insensitive(options.get::<Option<bool>>("ignorecase")?.unwrap_or(false));
    builder.multi_line(options.get::<Option<bool>>("multiline")?.unwrap_or(false));
    options.assert_all_used()?;
    let regex = builder.size_limit(limits::TEMPLATE_BYTES).build();
    regex.map_err(|_| invalid("a regular expression is malformed, or uses look-around or a back-reference"))
}

/// Appends a replacement in which `\1` and `\g<name>` stand for groups.
fn substitute(mut replacement: &str, found: &Captures, out: &mut String) -> Filtered<()> {
    while let Some((plain, rest)) = replacement.split_once('\\') {
        *out += plain;
        let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let named = rest.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
        let (insert, rest) = match named.or((digits > 0).then(|| rest.split_at(digits))) {
            Some((name, rest)) => {
                let group = name.parse().map_or_else(|_| found.name(name), |number| found.get(number));
                (group.map_or("", |group| group.as_str()), rest)
            }
            None => match rest.as_bytes().first() {
                Some(b'n') => ("\n", &rest[1..]),
                Some(b't') => ("\t", &rest[1..]),
                Some(b'\\') => ("\\", &rest[1..]),
                _ => ("\\", rest),
            },
        };
        *out += insert;
        replacement = rest;
        check_length(out)?;
    }
    *out += replacement;
    check_length(out)
}

fn check_length(text: &str) -> Filtered<()> {
    if text.len() > limits::TEMPLATE_BYTES { Err(invalid(convert::TOO_LARGE)) } else { Ok(()) }
}

fn regex_replace(
    state: &State,
    value: &Value,
    pattern: &str,
    replacement: Option<&str>,
    options: Kwargs,
) -> Filtered<String> {
    let count = options.get::<Option<usize>>("count")?.filter(|count| *count > 0).unwrap_or(usize::MAX);
    let (value, mut out, mut done) = (text(value)?, String::new(), 0);
    for found in compile(state, pattern, &options)?.captures_iter(&value).take(count) {
        state.consume_fuel(1)?;
        out += &value[done..found.get_match().start()];
        substitute(replacement.unwrap_or(""), &found, &mut out)?;
        done = found.get_match().end();
    }
    Ok(out + &value[done..])
}

fn regex_search(
    state: &State,
    value: &Value,
    pattern: &str,
    groups: Rest<String>,
    options: Kwargs,
) -> Filtered {
    let value = text(value)?;
    let Some(found) = compile(state, pattern, &options)?.captures(&value) else { return Ok(().into()) };
    if groups.is_empty() {
        return Ok(found.get_match().as_str().into());
    }
    let group = |reference: &String| {
        let mut out = String::new();
        substitute(reference, &found, &mut out).map(|()| out)
    };
    groups.iter().map(group).collect()
}

fn regex_findall(state: &State, value: &Value, pattern: &str, options: Kwargs) -> Filtered {
    let value = text(value)?;
    let regex = compile(state, pattern, &options)?;
    let groups = |found: Captures| {
        state.consume_fuel(found.len() as u64 * (1 + found.get_match().len() as u64 / 64))?;
        let mut groups = found.iter().map(|group| group.map_or("", |group| group.as_str()));
        Ok(if found.len() > 2 { groups.skip(1).collect() } else { Value::from(groups.nth(found.len() - 1)) })
    };
    regex.captures_iter(&value).map(groups).collect()
}

fn dirname(path: &str) -> &str {
    let head = &path[..path.rfind('/').map_or(0, |at| at + 1)];
    Some(head.trim_end_matches('/')).filter(|head| !head.is_empty()).unwrap_or(head)
}

fn urlsplit(value: &Value, part: &str) -> Filtered {
    let written = text(value)?;
    let url =
        url::Url::parse(&written).map_err(|_| invalid("urlsplit was given something that is not a URL"))?;
    // The parsed URL drops a default port and adds a slash, which Python's does not.
    let rest = written.split_once("://").map_or("", |(_, rest)| rest.split(['?', '#']).next().unwrap_or(""));
    let (netloc, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Ok(match part {
        "scheme" => url.scheme().into(),
        "hostname" => url.host_str().map(|host| host.trim_matches(['[', ']'])).into(),
        "port" => netloc.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok()).into(),
        "netloc" => netloc.into(),
        "path" => path.into(),
        "query" => url.query().unwrap_or("").into(),
        _ => return Err(invalid(format!("urlsplit('{part}') is not supported"))),
    })
}

fn hash(text: &str, algorithm: Option<&str>) -> Filtered<String> {
    let algorithm = match algorithm.unwrap_or("sha1") {
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha256" => &digest::SHA256,
        "sha512" => &digest::SHA512,
        other => return Err(invalid(format!("hash('{other}') is not supported"))),
    };
    Ok(hex::encode(digest::digest(algorithm, text.as_bytes())))
}

/// With the spaces that Python puts after commas and colons.
fn python_json(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Array(items) => {
            format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", "))
        }
        serde_json::Value::Object(map) => {
            let pairs = map
                .iter()
                .map(|(key, value)| format!("{}: {}", python_json(&key.as_str().into()), python_json(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

fn sorted_json(value: &Value) -> Filtered<serde_json::Value> {
    let mut value = convert::json(value)?;
    value.sort_all_objects();
    Ok(value)
}

fn to_nice_json(value: &Value, options: Kwargs) -> Filtered<String> {
    let indent = " ".repeat(options.get::<Option<usize>>("indent")?.unwrap_or(4).min(8));
    let formatter = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
    serde::Serialize::serialize(&sorted_json(value)?, &mut serializer)
        .map_err(|error| invalid(error.to_string()))?;
    Ok(String::from_utf8_lossy(&serializer.into_inner()).into_owned())
}

fn from_yaml(state: &State, value: &Value) -> Filtered {
    let Some(text) = defined(value)?.as_str() else { return Ok(value.clone()) };
    // Aliases can make a short text a large value, so one with any is charged as the largest.
    state.consume_fuel(
        if text.contains('&') && text.contains('*') { limits::VALUES } else { text.len() } as u64
    )?;
    let node = yaml::value::read(text, &mut Vec::new()).map_err(|fault| invalid(fault.message))?;
    Ok(convert::from_json(&node.to_json()))
}

/// Compares as Python's `LooseVersion` does: runs of digits as numbers, the rest as text.
fn version(value: &Value, other: &Value, operator: Option<&str>, options: Kwargs) -> Filtered<bool> {
    let parts = |version: &Value| {
        let version = text(version)?;
        let runs = version
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit() && ![a, b].contains(&&b'.'));
        let runs = runs.filter(|run| *run != b".").map(|run| String::from_utf8_lossy(run).into_owned());
        Ok::<Vec<_>, Error>(runs.map(|run| run.parse::<u64>().map_err(|_| run)).collect())
    };
    let (left, right) = (parts(value)?, parts(other)?);
    if left.iter().zip(&right).find(|(a, b)| a != b).is_some_and(|(a, b)| a.is_ok() != b.is_ok()) {
        return Err(invalid("two versions cannot be compared; does only one of them start with v?"));
    }
    let holds = match operator.or(options.get("operator")?).unwrap_or("eq") {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        other => return Err(invalid(format!("`{other}` is not a way to compare versions"))),
    };
    Ok(holds(left.cmp(&right)))
}
