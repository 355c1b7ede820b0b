//! Evidence for a bug report, without secrets.

use std::io::{self, Write};
use std::sync::LazyLock;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Session, check, review};
use crate::engine::{Outcome, journal};
use crate::facts::{HostFacts, Survey, evidence};
use crate::{spec, text};

const FORMAT: u32 = 1;
const RUNS: usize = 5;
const EVIDENCE_SECONDS: i64 = 3600;

/// What a host logs, or an extra argument holds, was never a secret of ours, so only its label gives it away.
static LABELLED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)((?:pass(?:word|wd|phrase)?|secret|token|(?:api|access|secret)[-_]?key|authorization)["']?(?:=|: ?)["']?(?:bearer |basic )?)[^\s"',}]+"#).ok()
});

/// Files by their path in the archive. Every text is cleaned as it is added.
#[derive(Default)]
pub struct Archive(Vec<(String, String)>);

/// `None` if the operator stopped it.
pub async fn report(session: &Session) -> Option<Archive> {
    let checked = check(session).await;
    if checked.outcome == Outcome::Interrupted {
        return None;
    }
    let mut archive = Archive::default();
    let version = env!("CARGO_PKG_VERSION");
    let summary = json!({ "format": FORMAT, "keelwright": version, "time": jiff::Timestamp::now(), "findings": checked.findings });
    archive.add_json("report.json", summary);
    archive.add_json("settings.json", settings(session));
    for path in journal::list(session.workspace.dir()).iter().rev().take(RUNS) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lines = std::fs::read(path).unwrap_or_default();
        let events = lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        archive.0.push((
            format!("runs/{}", file_name(&name)),
            events.map(|event| format!("{}\n", clean_json(event))).collect(),
        ));
    }
    if let Some(survey) = &checked.survey {
        session.stop.run_until_cancelled(archive.add_hosts(session, survey)).await?;
    }
    Some(archive)
}

/// Only what the table of settings knows: any other variable may be anybody's secret.
fn settings(session: &Session) -> Value {
    let review = review(&session.workspace, &session.options);
    let (Some(inventory), Some(spec)) = (&review.inventory, &review.spec) else { return Value::Null };
    let given = |row: &'static spec::Setting, host: Option<&str>| {
        let field = spec::Field::new(inventory, spec, row, host);
        let value = field.value.map(|value| if field.secret { "[redacted]".to_owned() } else { value })?;
        Some((field.name.to_owned(), Value::from(value)))
    };
    let cluster: Map<String, Value> =
        spec::settings().filter(|row| spec.is_set(row)).filter_map(|row| given(row, None)).collect();
    let of_host = |host: &spec::Host| {
        let own = spec::settings()
            .filter(|row| host.places.contains_key(row))
            .filter_map(|row| given(row, Some(&host.name)));
        let spec::Roles { control_plane, worker, etcd } = host.roles;
        let roles = json!({ "control_plane": control_plane, "worker": worker, "etcd": etcd });
        (host.name.clone(), json!({ "roles": roles, "settings": own.collect::<Map<_, _>>() }))
    };
    json!({ "cluster": cluster, "hosts": spec.hosts.iter().map(of_host).collect::<Map<_, _>>() })
}

impl Archive {
    fn add_json(&mut self, path: &str, value: Value) {
        self.0.push((path.to_owned(), format!("{:#}\n", clean_json(value))));
    }

    async fn add_hosts(&mut self, session: &Session, survey: &Survey) {
        let (layout, since) = (&survey.layout, jiff::Timestamp::now().as_second() - EVIDENCE_SECONDS);
        let mut asking = Vec::new();
        for host in &survey.spec.hosts {
            let Some(facts) = survey.facts.get(&host.name) else { continue };
            asking.push(async move {
                let link = session.connections.pool.link(host);
                (
                    host,
                    facts,
                    evidence::gather(&link, &layout.endpoint_host, layout.endpoint_port, since).await,
                )
            });
        }
        let mut answers = futures::stream::iter(asking).buffered(session.options.width());
        while let Some((host, facts, evidence)) = answers.next().await {
            let folder = format!("hosts/{}", file_name(&host.name));
            // Configuration files may hold credentials that are readable on the host, and nowhere else.
            let facts =
                HostFacts { texts: Default::default(), static_pods: Default::default(), ..facts.clone() };
            self.0.push((format!("{folder}/facts.txt"), clean(&format!("{facts:#?}\n"))));
            self.0.push((format!("{folder}/evidence.txt"), clean(&evidence)));
        }
    }

    pub fn file_count(&self) -> usize {
        self.0.len()
    }

    /// As a gzipped tar archive with one folder.
    pub fn write(&self, to: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(to, Compression::default()));
        for (path, text) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            archive.append_data(&mut header, format!("keelwright-report/{path}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.flush()
    }
}

fn clean(text: &str) -> String {
    let text = text::safe(text);
    LABELLED
        .as_ref()
        .map_or_else(String::new, |labelled| labelled.replace_all(&text, "${1}[redacted]").into_owned())
}

/// Before it is serialised, as JSON's escapes would hide a secret from the search.
fn clean_json(value: Value) -> Value {
    match value {
        Value::String(text) => clean(&text).into(),
        Value::Array(items) => items.into_iter().map(clean_json).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, clean_json(value))).collect(),
        other => other,
    }
}

fn file_name(name: &str) -> String {
    let name: String =
        name.chars().map(|c| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' }).collect();
    name.replace("..", "__")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secret::Secret;

    #[test]
    fn secrets_are_removed_whether_known_or_only_labelled() {
        Secret::new("quo\"ted-4-pear");
        let cleaned = clean_json(json!({
            "known": ["sudo said quo\"ted-4-pear"],
            "flag": "--oidc-client-secret=fig7 --v=2",
            "map": "{\"password\": \"fig7\"}",
            "header": "Authorization: Bearer fig7",
        }));
        assert!(!cleaned.to_string().contains("fig7") && !cleaned.to_string().contains("pear"), "{cleaned}");
        assert_eq!(cleaned["flag"], "--oidc-client-secret=[redacted] --v=2");
    }

    #[test]
    fn a_host_name_cannot_leave_its_folder() {
        assert_eq!(file_name("../a b/w1.example"), "___a_b_w1.example");
    }
}
