//! The jump host's store of downloads, in which a file's name is its digest.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Response;

use super::bundle::Bundle;
use super::download::Download;
use super::http::{self, Fault, Http, OnRetry, Patience};
use super::{Artifact, Digest, Stored, sums};
use crate::finding::{Finding, Site};
use crate::spec::{Spec, Timeouts, setting};

/// The folder that holds this layout, so that another can stand beside it.
const LAYOUT: &str = "v1";

#[derive(Clone)]
pub struct Cache(Arc<Shared>, Option<Arc<Bundle>>);

struct Shared {
    root: PathBuf,
    http: Http,
    digests: Once<String>,
    files: Once<Stored>,
    compressed: Once<Option<Stored>>,
}

type Answer<T> = Option<(Instant, Result<T, Finding>)>;

/// Work that is done once however many ask. A failure is shared only by those who were waiting for it.
struct Once<T>(Mutex<HashMap<Artifact, Arc<tokio::sync::Mutex<Answer<T>>>>>);

impl<T: Clone> Once<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    async fn get(
        &self,
        key: &Artifact,
        work: impl Future<Output = Result<T, Finding>>,
    ) -> Result<T, Finding> {
        let asked = Instant::now();
        let slot =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some((ended, answer)) if answer.is_ok() || *ended > asked => answer.clone(),
            _ => {
                let answer = work.await;
                *slot = Some((Instant::now(), answer.clone()));
                answer
            }
        }
    }
}

impl Cache {
    /// The user's cache, under `$XDG_CACHE_HOME`. Nothing is written until something is fetched.
    /// With a bundle, every file comes from that, and nothing from the cache or the network.
    /// With `on_retry` to show it, a site that is away is waited for.
    pub fn open(spec: &Spec, bundle: Option<Arc<Bundle>>, on_retry: Option<OnRetry>) -> Self {
        let base = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
        let proxy = http::choose_proxy(&spec.supply.proxy, |name| std::env::var(name).ok());
        let patience = if on_retry.is_some() { Patience::long } else { Patience::brief };
        let mut http = Http::new(proxy, patience(spec.timeouts));
        (http.on_retry, http.trusted) = (on_retry, spec.supply.authorities.clone());
        Self(Self::at(&base.join("keelwright"), http).0, bundle)
    }

    pub(super) fn at(folder: &Path, http: Http) -> Self {
        Self(
            Arc::new(Shared {
                root: folder.join(LAYOUT),
                http,
                digests: Once::new(),
                files: Once::new(),
                compressed: Once::new(),
            }),
            None,
        )
    }

    pub(super) fn http(&self) -> &Http {
        &self.0.http
    }

    /// Stores bytes that are at hand already.
    pub(super) fn keep(&self, bytes: &[u8]) -> io::Result<Stored> {
        let (folder, sha256) = (self.0.root.join("sha256"), sums::sha256_hex(bytes));
        std::fs::create_dir_all(&folder)?;
        let (file, path) = (tempfile::NamedTempFile::new_in(folder)?, self.path_of(&sha256));
        std::fs::write(&file, bytes)?;
        file.persist(&path)?;
        Ok(Stored { path, offset: 0, size: bytes.len() as u64, sha256 })
    }

    fn path_of(&self, sha256: &str) -> PathBuf {
        self.0.root.join("sha256").join(sha256)
    }

    /// The digest that the file must have, without downloading the file.
    pub async fn digest(&self, artifact: &Artifact) -> Result<String, Finding> {
        match &artifact.digest {
            Digest::Inventory(digest) | Digest::Pinned(digest) if sums::is_sha256(digest) => {
                Ok(digest.clone())
            }
            Digest::Published { url, file } => {
                self.0.digests.get(artifact, self.published_digest(artifact, url, file)).await
            }
            _ => Err(unpinned(artifact, "")),
        }
    }

    async fn published_digest(&self, artifact: &Artifact, url: &str, file: &str) -> Result<String, Finding> {
        if let Some(digest) = self.noted(&format!("{url} {file}")) {
            return Ok(digest);
        }
        let (http, shown) = (&self.0.http, http::shown(url));
        let text = http.retrying(&shown, || http.text(url)).await.map_err(|fault| {
            let finding = unpinned(artifact, &format!(", and {shown} cannot be read: {fault}"));
            finding.site(self.blamed_site(artifact, url, &fault))
        })?;
        let digest = sums::published(&text, file)
            .ok_or_else(|| unpinned(artifact, &format!(", and {shown} has none for {file}")))?;
        self.note(&format!("{url} {file}"), &digest);
        Ok(digest)
    }

    /// The digest that was published for this, when it was first asked for.
    pub(super) fn noted(&self, what: &str) -> Option<String> {
        std::fs::read_to_string(self.note_of(what)).ok().filter(|digest| sums::is_sha256(digest))
    }

    /// The note only saves asking again, and a torn one is not a digest.
    pub(super) fn note(&self, what: &str, digest: &str) {
        let _ = std::fs::create_dir_all(self.0.root.join("published"))
            .and_then(|()| std::fs::write(self.note_of(what), digest));
    }

    fn note_of(&self, what: &str) -> PathBuf {
        self.0.root.join("published").join(sums::sha256_hex(what.as_bytes()))
    }

    pub(super) fn bundle(&self) -> Option<&Bundle> {
        self.1.as_deref()
    }

    pub(super) async fn cached(&self, sha256: &str) -> Option<Stored> {
        intact(&self.path_of(sha256), sha256).await
    }

    /// Whether [`Cache::remember`] was told this, in any run.
    pub fn remembers(&self, fact: &str) -> bool {
        self.1.is_none() && self.mark_of(fact).exists()
    }

    /// Keeps only its digest. That only saves work, so it may fail.
    pub fn remember(&self, fact: &str) {
        let mark = self.mark_of(fact);
        if let Some(folder) = mark.parent().filter(|_| self.1.is_none()) {
            let _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&mark, ""));
        }
    }

    fn mark_of(&self, fact: &str) -> PathBuf {
        self.0.root.join("known").join(sums::sha256_hex(fact.as_bytes()))
    }

    pub async fn has(&self, artifact: &Artifact) -> Result<bool, Finding> {
        Ok(self.path_of(&self.digest(artifact).await?).is_file())
    }

    /// Whether [`Cache::fetch`] could succeed: the file is cached, or its server offers it.
    pub async fn probe(&self, artifact: &Artifact) -> Result<(), Finding> {
        if let Some(bundle) = &self.1 {
            return bundle.file(artifact).map(drop);
        }
        if self.has(artifact).await? {
            return Ok(());
        }
        // Not HEAD, which signed URLs and some mirrors refuse. The body is left unread.
        let http = &self.0.http;
        let response = http.retrying(&artifact.name, || http.get(&artifact.url, 0)).await;
        response.map(drop).map_err(|fault| self.failed(artifact, fault))
    }

    /// `progress` gets the bytes so far and the total, if this caller is the one that downloads.
    pub async fn fetch(
        &self,
        artifact: &Artifact,
        mut progress: impl Fn(u64, Option<u64>) + Send,
    ) -> Result<Stored, Finding> {
        if let Some(bundle) = &self.1 {
            return bundle.file(artifact);
        }
        let sha256 = self.digest(artifact).await?;
        let work = async move {
            match self
                .ensure(&artifact.name, |from| self.0.http.get(&artifact.url, from), &sha256, &mut progress)
                .await
            {
                Ok(found) if found.sha256 == sha256 => Ok(found),
                Ok(found) => Err(wrong_digest(artifact, &sha256, &found)),
                Err(fault) => Err(self.failed(artifact, fault)),
            }
        };
        self.0.files.get(artifact, work).await
    }

    /// The download as gzip makes it, or `None` if that cannot be stored. Whoever unpacks it checks the digest.
    pub async fn compressed(&self, artifact: &Artifact) -> Option<Stored> {
        let work = async {
            let (file, folder) = (self.fetch(artifact, |_, _| {}).await?, self.0.root.join("gzip"));
            Ok(tokio::task::spawn_blocking(move || compress(&file, &folder).ok()).await.ok().flatten())
        };
        self.0.compressed.get(artifact, work).await.ok()?.filter(|file| file.path.exists())
    }

    /// Keeps the download only if it has the wanted digest, but describes it either way.
    pub(super) async fn ensure<F: Future<Output = Result<Response, Fault>>>(
        &self,
        name: &str,
        request: impl Fn(u64) -> F,
        wanted: &str,
        progress: &mut (impl Fn(u64, Option<u64>) + Send),
    ) -> Result<Stored, Fault> {
        let path = self.path_of(wanted);
        if let Some(cached) = intact(&path, wanted).await {
            return Ok(cached);
        }
        let _lock = self.lock(&path.with_extension("lock")).await?;
        if let Some(cached) = intact(&path, wanted).await {
            return Ok(cached);
        }
        let partial = tempfile::TempPath::try_from_path(path.with_extension("part"))?;
        let (mut download, mut backoff) = (Download::to(&partial), self.0.http.backoff());
        let mut furthest = 0;
        while let Err(fault) = download.carry_on(request(download.size), progress).await {
            if download.size > furthest {
                furthest = download.size;
                backoff.moved();
            }
            self.0.http.before_retry(name, fault, &mut backoff).await?;
        }
        let (size, sha256) = (download.size, download.sha256());
        if sha256 == wanted {
            partial.persist(&path).map_err(|error| error.error)?;
        }
        Ok(Stored { path, offset: 0, sha256, size })
    }

    /// Waits for any other process that is downloading the same file.
    async fn lock(&self, path: &Path) -> io::Result<File> {
        std::fs::create_dir_all(self.0.root.join("sha256"))?;
        let file = File::create(path)?;
        let (mut size, mut moved) = (0, Instant::now());
        loop {
            let arrived = path.with_extension("part").metadata().map_or(0, |part| part.len());
            if arrived != size {
                (size, moved) = (arrived, Instant::now());
            }
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if moved.elapsed() > self.0.http.patience.silence * 10 => {
                    return Err(io::Error::other("another Keelwright is downloading it, and has stalled"));
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub(super) fn unwritable(&self, name: &str, error: &io::Error) -> Finding {
        Finding::error(
            "download-failed",
            format!("cannot store {name} in {}: {error}", self.0.root.display()),
        )
        .fix("make that directory writable with room to spare, or set XDG_CACHE_HOME to another")
    }

    /// The proxy, where the server's own answer did not come through it.
    fn blamed_site(&self, artifact: &Artifact, url: &str, fault: &Fault) -> Site {
        let has_answered =
            matches!(fault, Fault::Status(status) | Fault::Busy(status, _) if status.as_u16() != 407);
        let site = http::site_of(self.0.http.proxy_for(url).filter(|_| !has_answered).unwrap_or(url));
        Site { name: format!("{site} {fault}"), wanted: artifact.name.clone(), may_pass: fault.may_pass() }
    }

    pub(super) fn failed(&self, artifact: &Artifact, fault: Fault) -> Finding {
        let &Artifact { ref name, url_setting, .. } = artifact;
        let proxy = self.0.http.proxy_for(&artifact.url).map(http::site_of);
        let other_ways = match &proxy {
            _ if url_setting == setting::KEELWRIGHT_FILE_MIRROR => {
                format!("correct {url_setting}, or let this machine reach it")
            }
            Some(_) => "check https_proxy and its login, and that the proxy allows this site".to_owned(),
            None => "let this machine reach it, or set https_proxy or keelwright_file_mirror".to_owned(),
        };
        let fix = match &fault {
            Fault::Disk(error) => return self.unwritable(name, error),
            Fault::Status(status) if status.as_u16() == 404 => {
                format!("check that this version exists, and that {url_setting} names a site that has it")
            }
            Fault::Status(status) if status.is_client_error() => {
                format!("check the login for {url_setting}, and the proxy's")
            }
            Fault::Setup(cause) if cause.contains("certificate") => {
                "name the server's CA in keelwright_ca_file".to_owned()
            }
            Fault::Link(cause) | Fault::Setup(cause) if cause.contains("corrupt message") => {
                format!("that port does not speak TLS: begin {url_setting} with http://, or correct the port")
            }
            Fault::Busy(..) => format!("try again later, or point {url_setting} at a mirror"),
            Fault::Link(cause) if cause.contains("timed out") || cause.contains("silent") => {
                format!("{other_ways}; {}", Timeouts::HOW_TO_ALLOW_MORE)
            }
            _ => other_ways,
        };
        let way = proxy.map(|proxy| format!(" through {proxy}")).unwrap_or_default();
        let message = format!("cannot download {name} from {}{way}: {fault}", artifact.shown_url());
        Finding::error("download-failed", message).fix(fix).setting(url_setting).site(self.blamed_site(
            artifact,
            &artifact.url,
            &fault,
        ))
    }
}

fn compress(file: &Stored, folder: &Path) -> io::Result<Stored> {
    let path = folder.join(&file.sha256);
    if !path.exists() {
        std::fs::create_dir_all(folder)?;
        // The higher levels take several times as long, for a tenth less.
        let mut packed = GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Compression::new(2));
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file.open()?), &mut packed)?;
        packed.finish()?.persist(&path)?;
    }
    let size = path.metadata()?.len();
    // It only has to tell one upload from another.
    let sha256 = sums::sha256_hex(format!("{} in {size} bytes of gzip", file.sha256).as_bytes());
    Ok(Stored { path, offset: 0, size, sha256 })
}

/// Hashes the file again, so that one damaged on disk is replaced and never pushed.
async fn intact(path: &Path, wanted: &str) -> Option<Stored> {
    let file = File::open(path).ok()?;
    let (sha256, size) = tokio::task::spawn_blocking(move || sums::of_reader(file)).await.ok()?.ok()?;
    (sha256 == wanted).then(|| Stored { path: path.to_owned(), offset: 0, sha256, size })
}

fn unpinned(artifact: &Artifact, detail: &str) -> Finding {
    Finding::error("download-unpinned", format!("no digest is known for {}{detail}", artifact.name))
        .fix(format!("give its SHA-256 in {}, or use the default version", artifact.digest_setting))
        .setting(artifact.digest_setting)
}

fn wrong_digest(artifact: &Artifact, wanted: &str, found: &Stored) -> Finding {
    let &Artifact { ref name, digest_setting, url_setting, .. } = artifact;
    let (voucher, fix) = match artifact.digest {
        Digest::Inventory(_) => {
            (digest_setting.name, format!("correct {digest_setting}, or replace the file on the server"))
        }
        _ => (
            "upstream's release",
            format!("check what {url_setting} serves; for a build of your own, set {digest_setting}"),
        ),
    };
    let message = format!(
        "{name} from {} has the wrong checksum: its SHA-256 is {}, but {voucher} has {wanted}",
        artifact.shown_url(),
        found.sha256
    );
    Finding::error("download-checksum", message).fix(fix).setting(digest_setting)
}
