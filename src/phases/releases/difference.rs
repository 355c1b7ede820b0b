//! How a release in the cluster differs from the inventory's, in words that give no secret away.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::Installed;
use crate::artifacts::Stored;
use crate::engine::{Change, Impact};
use crate::inventory::is_secret_name;
use crate::secret::{MASK, redact};
use crate::spec::Release;
use crate::text;

/// `None` if there is nothing to do. Without the `chart`, its contents are taken to be the same.
pub fn change(release: &Release, chart: Option<&Stored>, installed: Option<&Installed>) -> Option<Change> {
    let version = if release.version.is_empty() { String::new() } else { format!(" {}", release.version) };
    let diff = Some(diff(release, installed)).filter(|diff| !diff.is_empty());
    let Some(installed) = installed else {
        return Some(Change { diff, ..Change::new(format!("install {release}{version}")) });
    };
    let is_other_version =
        installed.version.trim_start_matches('v') != release.version.trim_start_matches('v');
    let is_other_chart = chart.map_or(is_other_version && !version.is_empty(), |chart| {
        installed.chart_digest.is_empty() || !chart.sha256.starts_with(&installed.chart_digest)
    });
    let mut reasons = Vec::new();
    if installed.owner.is_none() {
        reasons.push("it was installed by somebody else, and is taken over".to_owned());
    }
    if is_other_version && !version.is_empty() {
        reasons.push(format!("from {} to{version}", text::safe(&installed.version)));
    } else if is_other_chart && installed.owner.is_some() {
        reasons.push("its chart has changed".to_owned());
    }
    reasons.extend(diff.iter().map(|_| "its values differ".to_owned()));
    reasons
        .extend((installed.status != "deployed").then(|| format!("it is {}", text::safe(&installed.status))));
    let summary = format!("upgrade {release}: {}", reasons.join("; "));
    (!reasons.is_empty()).then(|| Change { diff, ..Change::new(summary).impact(Impact::Restart) })
}

/// A line for each value that differs. An old secret is in no vault any more, so all old values of a release that had
/// one are masked.
fn diff(release: &Release, installed: Option<&Installed>) -> String {
    let (old, new) =
        (installed.map(|it| leaves(&it.values)).unwrap_or_default(), leaves(&release.values.map));
    let is_secret = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        // A short one is never redacted.
        release.values.has_secrets && (redact(&text) != text || (value.is_string() && text.trim().len() < 4))
    };
    let mut lines = String::new();
    for path in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let (old, new) = (old.get(path), new.get(path));
        // Helm keeps every number as a float.
        if old == new
            || old
                .and_then(|it| it.as_f64())
                .is_some_and(|number| Some(number) == new.and_then(|it| it.as_f64()))
        {
            continue;
        }
        let sides = [
            ('-', old, installed.is_some_and(|it| it.has_secrets)),
            ('+', new, new.is_some_and(|it| is_secret(it))),
        ];
        for (sign, value, is_masked) in sides {
            let Some(value) = value else { continue };
            let is_masked = !value.is_boolean() && (is_masked || is_secret_name(path));
            lines += &text::safe(&format!(
                "{sign}{path}: {}",
                if is_masked { MASK.to_owned() } else { value.to_string() }
            ));
            lines += "\n";
        }
    }
    lines
}

fn leaves(values: &Map<String, Value>) -> BTreeMap<String, &Value> {
    // To Helm, the key `a.b` is not `b` within `a`.
    let quoted = |key: &String| if key.contains(['.', '[']) { format!("{key:?}") } else { key.clone() };
    let mut open: Vec<(String, &Value)> = values.iter().map(|(key, value)| (quoted(key), value)).collect();
    let mut leaves = BTreeMap::new();
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(map) if !map.is_empty() => {
                open.extend(map.iter().map(|(key, it)| (format!("{path}.{}", quoted(key)), it)))
            }
            Value::Array(items) if !items.is_empty() => {
                open.extend(items.iter().enumerate().map(|(index, it)| (format!("{path}[{index}]"), it)))
            }
            _ => drop(leaves.insert(path, value)),
        }
    }
    leaves
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::Owner;
    use super::*;

    fn planned(old: Value, had_secrets: bool, new: Value) -> Option<(String, String)> {
        let item = json!([{"name": "a", "namespace": "b", "chart": "oci://r.example/a", "version": "1.0.0", "values": new}]);
        let mut release = crate::spec::fixture_with(1, 0, &format!("keelwright_helm_releases: {item}"))
            .helm
            .releases
            .remove(0);
        release.values.has_secrets = true;
        let installed = Installed {
            status: "deployed".into(),
            owner: Some(Owner::Operator),
            has_secrets: had_secrets,
            version: "1.0.0".into(),
            values: serde_json::from_value(old).unwrap(),
            ..Installed::default()
        };
        change(&release, None, Some(&installed)).map(|change| (change.summary, change.diff.unwrap()))
    }

    #[test]
    fn only_values_that_differ_are_shown() {
        assert_eq!(planned(json!({"a": {"b": 2}, "c": []}), false, json!({"c": [], "a": {"b": 2.0}})), None);
        let (summary, diff) =
            planned(json!({"a": [{"b": 2}], "gone": true}), false, json!({"a": [{"b": 3}]})).unwrap();
        assert_eq!(
            (&*summary, &*diff),
            ("upgrade release b/a: its values differ", "-a[0].b: 2\n+a[0].b: 3\n-gone: true\n")
        );
    }

    #[test]
    fn a_key_with_a_dot_is_not_a_path() {
        let (_, diff) = planned(json!({"image.tag": 2}), false, json!({"image": {"tag": 2}})).unwrap();
        assert_eq!(diff, "-\"image.tag\": 2\n+image.tag: 2\n");
    }

    #[test]
    fn neither_a_new_secret_nor_the_one_before_it_is_shown() {
        crate::secret::Secret::new("line one\n\"two\"");
        let new = json!({"dsn": "line one\n\"two\"", "short": "abc", "token": "in-clear", "size": 3});
        let (_, diff) = planned(json!({"dsn": "earlier", "size": 2}), true, new).unwrap();
        assert_eq!(diff.replace(MASK, "*"), "-dsn: *\n+dsn: *\n+short: *\n-size: *\n+size: 3\n+token: *\n");
    }
}
