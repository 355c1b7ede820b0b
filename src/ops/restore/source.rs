//! What the operator names to restore from, and reading it to its end.

use std::path::PathBuf;

use crate::backup::Key;
use crate::engine::{Status, StepId};
use crate::finding::Finding;
use crate::ops::Session;
use crate::phases::PREFLIGHT;
use crate::phases::restore::Origin;
use crate::steps::Run;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// A backup, or a bare snapshot, which needs no key.
    File {
        path: PathBuf,
        key: Option<Key>,
    },
    OnHost {
        host: String,
        path: String,
    },
    Member(String),
}

impl Default for Source {
    /// Only fit for the list of operations.
    fn default() -> Self {
        Self::File { path: PathBuf::new(), key: None }
    }
}

impl Source {
    /// `HOST:/PATH`, as `scp` spells it.
    pub fn on_host(text: &str) -> Option<Self> {
        let (host, path) =
            text.split_once(':').filter(|(host, path)| !host.contains('/') && path.starts_with('/'))?;
        Some(Self::OnHost { host: host.to_owned(), path: path.to_owned() })
    }

    /// As it is typed after the command.
    pub(super) fn words(&self) -> String {
        let quoted = |text: &str| format!(" {}", shlex::try_quote(text).unwrap_or_default());
        match self {
            Self::File { path, .. } if path.as_os_str().is_empty() => String::new(),
            Self::File { path, .. } => quoted(&path.to_string_lossy()),
            Self::OnHost { host, path } => quoted(&format!("{host}:{path}")),
            Self::Member(host) => format!(" --from-member{}", quoted(host)),
        }
    }

    /// That of the host which it names, or else of the first control plane that has one.
    pub(super) fn ca_of_hosts(&self, run: &Run) -> String {
        let is_named = |name: &str| matches!(self, Self::Member(host) if host == name);
        let planes =
            run.reachable().filter(|it| it.node.roles.control_plane && !it.facts.kube.ca_pem.is_empty());
        planes
            .min_by_key(|it| (!is_named(it.name), !it.facts.kube.built_by_us))
            .map(|it| it.facts.kube.ca_pem.clone())
            .unwrap_or_default()
    }

    pub(super) async fn read(&self, session: &Session, run: &Run) -> Result<Origin, Finding> {
        let (ca_pem, id) = (self.ca_of_hosts(run), StepId::new(&run.first, PREFLIGHT, "read"));
        let begin = || {
            let progress = session.begin_step(id.clone());
            progress.doing("reading the whole file");
            progress
        };
        let origin = match self {
            Self::Member(host) => return Ok(Origin::Member(host.clone())),
            Self::File { path, key } => {
                begin();
                Origin::read_file(path, key.as_ref(), &ca_pem).await
            }
            Self::OnHost { host, path } => {
                let target = run.target(host).map_err(|_| {
                    Finding::error(
                        "backup-unreadable",
                        format!("{host} is not a host of the inventory that answers"),
                    )
                    .fix("name one that is, or copy the snapshot to this machine")
                })?;
                Origin::read_on_host(&target, path, &ca_pem, &begin()).await
            }
        };
        match &origin {
            Ok(origin) => session.reporter.status(&id, Status::AlreadyDone, format!("{origin} is whole")),
            Err(finding) => session.reporter.failed(&id, finding.clone().into()),
        }
        origin
    }

    #[cfg(test)]
    pub(super) fn as_if_read(&self) -> Origin {
        let contents = crate::backup::Contents { has_ca: true, ..Default::default() };
        match self {
            Self::Member(host) => Origin::Member(host.clone()),
            Self::OnHost { host, path } => Origin::Snapshot {
                host: Some(host.clone()),
                path: path.into(),
                saved: Default::default(),
                contents,
            },
            Self::File { path, key } => {
                Origin::Backup(crate::backup::Backup::open(path, key.as_ref().unwrap()).unwrap().into())
            }
        }
    }
}
