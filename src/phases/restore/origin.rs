//! Where the data of a restore comes from.

use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use semver::Version;
use tokio::io::DuplexStream;
use tokio_util::io::SyncIoBridge;

use crate::backup::{self, Backup, Contents, Digest, Key, Protection};
use crate::engine::{Failure, Meter, Progress};
use crate::finding::Finding;
use crate::ssh::{Link, Script, Streamed};
use crate::steps::run::succeeded;
use crate::steps::{Run, Target, scratch};
use crate::text;

/// All but a member have been read to their end, and found whole.
#[derive(Clone)]
pub enum Origin {
    Backup(Arc<Backup>),
    /// On that host, or else on this machine.
    Snapshot {
        host: Option<String>,
        path: PathBuf,
        saved: Timestamp,
        contents: Contents,
    },
    Member(String),
}

fn unreadable(place: &str, why: &str) -> Finding {
    Finding::error("backup-unreadable", format!("cannot read {place}: {why}")).fix(
        "a host keeps its snapshots in /var/backups/keelwright, and the scheduled ones in snapshots there",
    )
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

impl Origin {
    /// A bare snapshot is searched for the CA `ca_pem`.
    pub async fn read_file(path: &Path, key: Option<&Key>, ca_pem: &str) -> Result<Self, Finding> {
        let (path, key, ca_pem) = (path.to_owned(), key.cloned(), ca_pem.to_owned());
        blocking(move || match (backup::protection(&path)?, key) {
            (Protection::None, _) => {
                let damaged = |error: io::Error| backup::damaged(&path, &error.to_string());
                let file = std::fs::File::open(&path).map_err(damaged)?;
                let saved = file
                    .metadata()
                    .and_then(|it| it.modified())
                    .map_err(damaged)?
                    .try_into()
                    .unwrap_or_default();
                let contents = backup::examine(file, &ca_pem).map_err(damaged)?;
                Ok(Self::Snapshot { host: None, path, saved, contents })
            }
            (_, Some(key)) => Ok(Self::Backup(Arc::new(Backup::open(&path, &key)?))),
            (_, None) => Err(Finding::error(
                "backup-key-wrong",
                format!("{} is encrypted, and no key was given", path.display()),
            )
            .fix("give its passphrase in --passphrase-file, or a recipient's secret key in --identity")),
        })
        .await
    }

    pub async fn read_on_host(
        target: &Target<'_>,
        path: &str,
        ca_pem: &str,
        progress: &Progress,
    ) -> Result<Self, Finding> {
        let place = format!("{}:{path}", target.name);
        let saved = target
            .link
            .run(Script::command(["stat", "-L", "-c", "%Y", "--", path]))
            .await
            .map_err(|error| error.finding(target.host))?;
        let saved =
            saved.stdout.trim().parse().map_err(|_| unreadable(&place, &text::safe(saved.stderr.trim())))?;
        let ((writer, reader), ca_pem) = (Streamed::pipe(), ca_pem.to_owned());
        let reader = BufReader::with_capacity(256 << 10, SyncIoBridge::new(reader));
        let meter = Meter::new(progress, "reading the snapshot");
        let received = |bytes: u64| meter.update(path, bytes, None);
        let (fetched, contents) = tokio::join!(
            fetch(target.link, path, writer, &received),
            blocking(move || backup::examine(reader, &ca_pem))
        );
        fetched.map_err(|why| unreadable(&place, &why))?;
        let contents = contents.map_err(|error| backup::damaged(Path::new(&place), &error.to_string()))?;
        let saved = Timestamp::from_second(saved).unwrap_or_default();
        Ok(Self::Snapshot { host: Some(target.name.to_owned()), path: path.into(), saved, contents })
    }

    pub fn backup(&self) -> Option<&Arc<Backup>> {
        if let Self::Backup(backup) = self { Some(backup) } else { None }
    }

    pub fn member(&self) -> Option<&str> {
        if let Self::Member(host) = self { Some(host) } else { None }
    }

    pub fn taken(&self) -> Option<Timestamp> {
        match self {
            Self::Backup(backup) => Some(backup.index.taken),
            Self::Snapshot { saved, .. } => Some(*saved),
            Self::Member(_) => None,
        }
    }

    pub fn release(&self) -> Option<&Version> {
        match self {
            Self::Backup(backup) => Some(&backup.index.kubernetes),
            Self::Snapshot { contents, .. } => contents.kubernetes.as_ref(),
            Self::Member(_) => None,
        }
    }

    /// Gives the snapshot's path on the target, after sending it there if need be. A member's has been salvaged.
    pub async fn deliver(
        &self,
        run: &Run,
        target: &Target<'_>,
        progress: &Progress,
    ) -> Result<String, Failure> {
        let streamed = match self {
            Self::Member(host) if host == target.name => return Ok(scratch::SNAPSHOT.to_owned()),
            Self::Snapshot { host: Some(host), path, .. } if host == target.name => {
                return Ok(path.display().to_string());
            }
            Self::Member(host) => {
                let survivor = run.target(host)?;
                let size = survivor.ask(Script::command(["stat", "-c", "%s", scratch::SNAPSHOT])).await?;
                let digest = Digest { size: size.trim().parse().unwrap_or_default(), sha256: run.id.clone() };
                from_host(survivor.link, scratch::SNAPSHOT.into(), &digest)
            }
            Self::Snapshot { host: Some(host), path, contents, .. } => {
                from_host(run.target(host)?.link, path.display().to_string(), &contents.digest)
            }
            Self::Snapshot { host: None, path, contents, .. } => {
                let path = path.clone();
                streamed(&contents.digest, move |mut pipe| {
                    let path = path.clone();
                    async move {
                        let copying = async {
                            tokio::io::copy(&mut tokio::fs::File::open(&path).await?, &mut pipe).await
                        };
                        copying.await.map(drop).map_err(|error| format!("{}: {error}", path.display()))
                    }
                })
            }
            Self::Backup(backup) => {
                let shared = backup.clone();
                streamed(&backup.snapshot, move |pipe| {
                    let (backup, pipe) = (shared.clone(), SyncIoBridge::new(pipe));
                    blocking(move || backup.copy_snapshot(pipe).map_err(|finding| finding.message))
                })
            }
        };
        scratch::send(target, progress, streamed).await?;
        Ok(scratch::SNAPSHOT.to_owned())
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let time = self.taken().unwrap_or_default().strftime("%F %T UTC");
        match self {
            Self::Backup(_) => write!(f, "the backup of {time}"),
            Self::Snapshot { .. } => write!(f, "the snapshot of {time}"),
            Self::Member(host) => write!(f, "the data on {host}"),
        }
    }
}

fn streamed<F>(digest: &Digest, fill: impl Fn(DuplexStream) -> F + Send + Sync + 'static) -> Streamed
where
    F: Future<Output = Result<(), String>> + Send + 'static,
{
    Streamed {
        size: digest.size,
        digest: digest.sha256.clone(),
        fill: Arc::new(move |pipe| Box::pin(fill(pipe))),
    }
}

fn from_host(link: &Link, path: String, digest: &Digest) -> Streamed {
    let link = link.clone();
    streamed(digest, move |pipe| {
        let (link, path) = (link.clone(), path.clone());
        async move { fetch(&link, &path, pipe, &|_| {}).await }
    })
}

async fn fetch(
    link: &Link,
    path: &str,
    into: DuplexStream,
    received: &(dyn Fn(u64) + Send + Sync),
) -> Result<(), String> {
    let output = link.download(path, into, received).await.map_err(|error| error.to_string())?;
    succeeded(output).map(drop).map_err(|failure| failure.cause)
}
