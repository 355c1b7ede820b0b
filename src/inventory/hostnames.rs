//! Host names as inventories write them: `web[01:20].example.com:2222`.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::fault::{Fault, quoted};
use super::limits;
use super::node::Name;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The hosts that a pattern stands for, and its port.
pub fn expand(pattern: &str, line: usize) -> Result<(Vec<Name>, Option<u64>), Fault> {
    if pattern.is_empty() {
        return Err(Fault::syntax(line, "a host's name is empty", "name the host, or remove the line"));
    }
    if pattern.len() > limits::NAME_BYTES {
        return Err(Fault::too_large(line, "a host's name has too many bytes", limits::NAME_BYTES));
    }
    if !pattern.contains([':', '[', '=', ' ']) {
        return Ok((vec![pattern.into()], None));
    }
    let (mut rest, port) = split_port(pattern);
    // A misplaced password is a host to Ansible, and hosts are named in every kind of output.
    if super::secret_start(rest).is_some() {
        return Ok((vec![super::mask(rest).into()], None));
    }
    let bad = |why: &str| {
        Fault::syntax(
            line,
            format!("the range in {} {why}", quoted(pattern)),
            "write a range as node[1:3], node[01:10], node[a:c] or node[1:9:2]",
        )
    };
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (range, tail) = tail.split_once(']').ok_or_else(|| bad("has no closing bracket"))?;
        let items = range_items(range).map_err(bad)?;
        if names.len().saturating_mul(items.len()) > limits::HOSTS {
            return Err(Fault::too_large(
                line,
                format!("{} is too many hosts", quoted(pattern)),
                limits::HOSTS,
            ));
        }
        names = names
            .iter()
            .flat_map(|name| items.iter().map(move |item| format!("{name}{head}{item}")))
            .collect();
        rest = tail;
    }
    Ok((names.into_iter().map(|name| (name + rest).into()).collect(), port))
}

/// Patterns for the same hosts in the same order, one of which stands for `host` alone.
pub fn isolate(pattern: &str, host: &str) -> Option<Vec<String>> {
    let (name, port) = split_port(pattern);
    let Some((head, tail)) = name.split_once('[') else { return Some(vec![pattern.to_owned()]) };
    let (range, tail) = tail.split_once(']')?;
    let items = range_items(range).ok()?;
    let step = range.split(':').nth(2).map(|step| format!(":{step}")).unwrap_or_default();
    let with = |middle: &str| match port {
        Some(port) if pattern.starts_with('[') && name.len() + 2 == pattern.rfind(':').unwrap_or(0) => {
            format!("[{head}{middle}{tail}]:{port}")
        }
        Some(port) => format!("{head}{middle}{tail}:{port}"),
        None => format!("{head}{middle}{tail}"),
    };
    let joined = |items: &[String]| match items {
        [] => None,
        [only] => Some(with(only)),
        [first, .., last] => Some(with(&format!("[{first}:{last}{step}]"))),
    };
    let at = items.iter().position(|item| covers(&with(item), host))?;
    let middle = isolate(&with(&items[at]), host)?;
    Some(joined(&items[..at]).into_iter().chain(middle).chain(joined(&items[at + 1..])).collect())
}

pub fn is_range(pattern: &str) -> bool {
    expand(pattern, 1).is_ok_and(|(names, _)| names.len() > 1)
}

pub fn covers(pattern: &str, host: &str) -> bool {
    pattern == host || expand(pattern, 1).is_ok_and(|(names, _)| names.iter().any(|name| **name == *host))
}

/// The pattern of a single host under another name, with its port.
pub fn renamed(pattern: &str, name: &str) -> String {
    match split_port(pattern).1 {
        Some(port) if name.contains(':') => format!("[{name}]:{port}"),
        Some(port) => format!("{name}:{port}"),
        None => name.to_owned(),
    }
}

/// Stops one past the limit on hosts.
fn range_items(range: &str) -> Result<Vec<String>, &'static str> {
    let (first, last, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, step] => (first, last, step),
        _ => return Err("is not first:last or first:last:step"),
    };
    let first = if first.is_empty() { "0" } else { first };
    if last.is_empty() {
        return Err("has no end");
    }
    let step = step.parse::<usize>().ok().filter(|step| *step > 0).ok_or("needs a step of 1 or more")?;
    let width = if first.starts_with('0') && first.len() > 1 { first.len() } else { 0 };
    if width > 0 && width != last.len() {
        return Err("has leading zeros, so both ends need the same number of digits");
    }
    if let (Some(first), Some(last)) = (LETTERS.find(first), LETTERS.find(last)) {
        let letters = LETTERS.get(first..=last).filter(|_| first <= last).ok_or("ends before it begins")?;
        return Ok(letters.chars().step_by(step).map(String::from).collect());
    }
    let (Ok(first), Ok(last)) = (first.parse::<u64>(), last.parse::<u64>()) else {
        return Err("needs two numbers or two letters");
    };
    Ok((first..=last).step_by(step).take(limits::HOSTS + 1).map(|n| format!("{n:0width$}")).collect())
}

/// Ansible sees a port only after a well-formed address; any other colon is part of the name.
pub fn split_port(pattern: &str) -> (&str, Option<u64>) {
    let split = || {
        let (host, port) = pattern.rsplit_once(':')?;
        let port = port.parse().ok().filter(|_| is_digits(port))?;
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(bracketed) => bracketed,
            None if without_ranges(host)?.contains(':') => return None,
            None => host,
        };
        is_address(host).then_some((host, Some(port).filter(|port| *port != 0)))
    };
    split().unwrap_or((pattern, None))
}

/// Whether this is one name or IP address, ranges allowed.
pub fn is_address(host: &str) -> bool {
    let is_label = |label: &str| {
        label.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
            && !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with(['_', '-'])
    };
    without_ranges(host).is_some_and(|host| host.parse::<Ipv6Addr>().is_ok() || host.split('.').all(is_label))
}

pub fn is_ip(host: &str) -> bool {
    host.parse::<Ipv4Addr>().is_ok() || host.parse::<Ipv6Addr>().is_ok()
}

/// With `0` for each range; `None` if a range is malformed.
fn without_ranges(mut host: &str) -> Option<String> {
    let mut plain = String::new();
    while let Some((head, tail)) = host.split_once('[') {
        let (range, tail) = tail.split_once(']')?;
        let parts: Vec<&str> = range.split(':').collect();
        let is_bound =
            |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !matches!(parts.len(), 2 | 3) || !parts.iter().all(is_bound) {
            return None;
        }
        plain.extend([head, "0"]);
        host = tail;
    }
    Some(plain + host)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
