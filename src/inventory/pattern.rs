//! Ansible's host patterns, as `--limit` takes them.

use std::path::Path;

use regex::Regex;

use super::fault::quoted;
use super::model::{ALL, HostId, Inventory, Model};
use super::{hostnames, sources};
use crate::finding::Finding;
use crate::hash::IndexSet;

impl Inventory {
    /// The hosts that the pattern matches, in the inventory's order.
    ///
    /// Ansible only warns of a term that matches nothing. Here it is an error, because a misspelt
    /// `!host` would otherwise let a run touch the very host that it was to spare.
    pub fn select(&self, pattern: &str) -> Result<Vec<String>, Finding> {
        let model = &*self.model;
        let terms = terms(pattern)?;
        if terms.is_empty() {
            return Err(invalid(pattern, "is empty"));
        }
        let (narrowing, adding): (Vec<_>, Vec<_>) =
            terms.iter().partition(|term| term.starts_with(['&', '!']));
        let mut hosts = if adding.is_empty() { model.members(ALL) } else { IndexSet::default() };
        for term in adding {
            match model.hosts.get_index_of(term.as_str()) {
                Some(host) => drop(hosts.insert(host)),
                None => hosts.extend(matching(model, term)?),
            }
        }
        for term in narrowing {
            let matched = matching(model, &term[1..])?;
            hosts.retain(|host| matched.contains(host) == term.starts_with('&'));
        }
        if hosts.is_empty() {
            return Err(unmatched(pattern));
        }
        let ordered = model.members(ALL).into_iter().filter(|host| hosts.contains(host));
        Ok(ordered.map(|host| model.host_name(host).to_string()).collect())
    }
}

fn invalid(pattern: &str, why: &str) -> Finding {
    Finding::error("limit-invalid", format!("the host pattern {} {why}", quoted(pattern)))
        .fix("name hosts or groups with commas between, such as w1,w2 or 'kube_node,!w3'")
}

fn unmatched(pattern: &str) -> Finding {
    Finding::error("limit-unmatched", format!("the host pattern {} matches no host", quoted(pattern)))
        .fix("check it against the names that `keelwright inventory` prints")
}

fn terms(pattern: &str) -> Result<Vec<String>, Finding> {
    let mut in_brackets = false;
    let written: Vec<&str> = if pattern.contains(',') {
        pattern.split(',').collect()
    } else if hostnames::is_address(hostnames::split_port(pattern).0) {
        vec![pattern]
    } else {
        let is_separator = |c: char| {
            in_brackets = c == '[' || in_brackets && c != ']';
            !in_brackets && (c == ':' || c.is_whitespace())
        };
        pattern.split(is_separator).collect()
    };
    let mut terms = Vec::new();
    for term in written.into_iter().map(str::trim) {
        match term.strip_prefix('@') {
            Some(file) => {
                let (text, _) = sources::read_text(Path::new(file))
                    .map_err(|fault| invalid(term, &format!("names a file, and {}", fault.message)))?;
                terms.extend(text.lines().map(|line| line.trim().to_owned()));
            }
            None => terms.push(term.to_owned()),
        }
    }
    terms.retain(|term| !term.is_empty());
    Ok(terms)
}

fn matching(model: &Model, term: &str) -> Result<IndexSet<HostId>, Finding> {
    let (name, subscript) = split_subscript(term);
    let is_pattern = name.starts_with('~') || name.contains(['?', '*', '[']);
    let (groups, hosts): (Vec<_>, Vec<_>) = if is_pattern {
        let source = name.strip_prefix('~').map_or_else(|| glob(name), |regex| format!("^(?:{regex})"));
        let regex = Regex::new(&source)
            .map_err(|_| invalid(term, "is not a valid wildcard or regular expression"))?;
        (
            (0..model.groups.len()).filter(|id| regex.is_match(model.group_name(*id))).collect(),
            (0..model.hosts.len()).filter(|id| regex.is_match(model.host_name(*id))).collect(),
        )
    } else {
        let group = model.groups.get_index_of(name);
        let host = model.hosts.get_index_of(name).filter(|_| group.is_none() || name.contains('.'));
        (Vec::from_iter(group), Vec::from_iter(host))
    };
    if groups.is_empty() && hosts.is_empty() {
        return Err(unmatched(term));
    }
    // A group that only Kubespray derives answers to its name, but a wildcard finds what Ansible's would.
    let members = |group| if is_pattern { model.members(group) } else { model.members_with_implied(group) };
    let found: Vec<HostId> = groups.into_iter().flat_map(members).chain(hosts).collect();
    let Some((first, last)) = subscript.filter(|_| !found.is_empty()) else {
        return Ok(found.into_iter().collect());
    };
    let first = usize::try_from(first).ok().or_else(|| found.len().checked_add_signed(first));
    let picked = first.and_then(|first| found.get(first..=last.unwrap_or(first).min(found.len() - 1)));
    Ok(picked.filter(|picked| !picked.is_empty()).ok_or_else(|| unmatched(term))?.iter().copied().collect())
}

/// `[2]`, `[-1]`, `[0:2]` and `[1:]`; both ends are included.
fn split_subscript(term: &str) -> (&str, Option<(isize, Option<usize>)>) {
    let split = || {
        let (name, inside) = term.strip_suffix(']')?.rsplit_once('[')?;
        let subscript = match inside.parse() {
            Ok(index) => (index, None),
            Err(_) => {
                let (first, last) = inside.split_once([':', '-'])?;
                let last = if last.is_empty() { usize::MAX } else { last.parse().ok()? };
                (first.parse().ok().filter(|first| *first >= 0)?, Some(last).filter(|last| *last != 0))
            }
        };
        (!name.is_empty() && !name.starts_with('~')).then_some((name, Some(subscript)))
    };
    split().unwrap_or((term, None))
}

fn glob(pattern: &str) -> String {
    let mut regex = String::from("^");
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match (c, chars.as_str().split_once(']')) {
            ('*', _) => regex += ".*",
            ('?', _) => regex += ".",
            ('[', Some((class, rest))) if !class.is_empty() => {
                let (open, class) = class.strip_prefix('!').map_or(("[", class), |class| ("[^", class));
                regex.extend([open, &regex::escape(class).replace(r"\-", "-"), "]"]);
                chars = rest.chars();
            }
            _ => regex += &regex::escape(c.encode_utf8(&mut [0; 4])),
        }
    }
    regex + "$"
}
