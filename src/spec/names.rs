//! The rules for names in DNS and in Kubernetes.

/// Why `name` is no lower-case RFC 1123 subdomain, in words that follow the name.
pub fn dns_fault(name: &str) -> Option<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    if let Some(c) = name.chars().find(|c| !allowed(*c)) {
        Some(if c.is_ascii_uppercase() {
            "has a capital letter".to_owned()
        } else {
            format!("has {c:?} in it")
        })
    } else if name.len() > 253 || name.split('.').any(|label| label.len() > 63) {
        Some("is too long".to_owned())
    } else if name.split('.').any(|label| label.is_empty() || label.starts_with('-') || label.ends_with('-'))
    {
        Some("has a part that is empty, or begins or ends with a dash".to_owned())
    } else {
        None
    }
}

/// The nearest name that DNS accepts.
pub fn to_dns(name: &str) -> String {
    let label = |label: &str| {
        let dashed = label.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        dashed.trim_matches('-').to_owned()
    };
    name.split('.').map(label).filter(|label| !label.is_empty()).collect::<Vec<_>>().join(".")
}

pub fn is_label_value(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.is_empty()
        || (text.len() <= 63
            && text.starts_with(edge)
            && text.ends_with(edge)
            && text.chars().all(|c| edge(c) || "-_.".contains(c)))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(|prefix| dns_fault(prefix).is_none())
}

/// Text that a sample or a guide asks its reader to replace.
pub fn is_placeholder(text: &str) -> bool {
    let marked = ["fixme", "changeme", "change_me", "change-me", "replaceme", "replace_me", "replace-me"];
    let blanked = |part: &str| !part.is_empty() && part.bytes().all(|b| b.eq_ignore_ascii_case(&b'x'));
    let dotted = text.bytes().any(|b| b.eq_ignore_ascii_case(&b'x'))
        && text.split('.').count() == 4
        && text.split('.').all(|part| blanked(part) || part.parse::<u8>().is_ok());
    (text.starts_with('<') && text.ends_with('>'))
        || text == "TODO"
        || dotted
        || marked
            .iter()
            .any(|mark| text.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark)))
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = name.to_ascii_lowercase().replace('-', "_");
    let allowed = match name.len() {
        0..=3 => 0,
        4..=11 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .filter(|candidate| *candidate != name && candidate.len().abs_diff(name.len()) <= allowed)
        .map(|candidate| {
            (strsim::osa_distance(&plain, &candidate.to_ascii_lowercase().replace('-', "_")), candidate)
        })
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}
