use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::http::{Http, Patience, choose_proxy};
use super::*;
use crate::spec::Proxy;

const BODY: &str = "the whole program";

#[derive(Clone)]
enum Reply {
    Body(String),
    Status(u16),
    /// Promises the whole body, sends half, and hangs up.
    Cut,
    /// What `Cut` left out.
    Rest,
    /// 429, with this `Retry-After`.
    Later(&'static str),
    Silence,
}

fn whole() -> Reply {
    Reply::Body(BODY.to_owned())
}

struct Server {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives the replies in turn, and the last one from then on.
    async fn start(replies: &[Reply]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (requests, replies) = (server.requests.clone(), replies.to_vec());
        tokio::spawn(async move {
            let mut held = Vec::new();
            for turn in 0.. {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut request = vec![0; 4096];
                let length = stream.read(&mut request).await.unwrap();
                requests.lock().unwrap().push(String::from_utf8_lossy(&request[..length]).into_owned());
                let mut extra = String::new();
                let (status, length, body) = match &replies[turn.min(replies.len() - 1)] {
                    Reply::Body(body) => (200, body.len(), body.as_str()),
                    Reply::Status(status) => (*status, 0, ""),
                    Reply::Cut => (200, BODY.len(), &BODY[..8]),
                    Reply::Rest => (206, BODY.len() - 8, &BODY[8..]),
                    Reply::Later(when) => {
                        extra = format!("\r\nretry-after: {when}");
                        (429, 0, "")
                    }
                    Reply::Silence => {
                        held.push(stream);
                        continue;
                    }
                };
                let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}");
                stream.write_all(format!("{head}{extra}\r\n\r\n{body}").as_bytes()).await.unwrap();
            }
        });
        server
    }

    fn asked(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    fn artifact(&self) -> Artifact {
        Artifact {
            id: "tool/1.0".to_owned(),
            name: "tool 1.0".to_owned(),
            url: format!("http://{}/tool", self.address),
            digest: Digest::Pinned(sha256_hex(BODY.as_bytes())),
            digest_setting: crate::spec::setting::RUNC_BINARY_CHECKSUM,
            url_setting: crate::spec::setting::RUNC_DOWNLOAD_URL,
        }
    }
}

fn brisk() -> Patience {
    Patience { pause: Duration::from_millis(1), ..Patience::long(Default::default()) }
}

fn cache_in(folder: &TempDir) -> Cache {
    Cache::at(folder.path(), Http::new(Proxy::default(), brisk()))
}

fn quiet(_: u64, _: Option<u64>) {}

fn stored(folder: &TempDir) -> usize {
    let files = std::fs::read_dir(folder.path().join("v1/sha256")).unwrap();
    files.filter(|file| file.as_ref().unwrap().metadata().unwrap().len() > 0).count()
}

#[tokio::test]
async fn many_callers_and_separate_caches_download_once() {
    let (server, folder) = (Server::start(&[whole()]).await, TempDir::new().unwrap());
    let (caches, artifact) = ([cache_in(&folder), cache_in(&folder)], server.artifact());
    let seen = AtomicU64::new(0);
    let progress = |done, _| seen.store(done, Ordering::Relaxed);
    for cached in join_all((0..10).map(|n| caches[n % 2].fetch(&artifact, progress))).await {
        assert_eq!(std::fs::read_to_string(cached.unwrap().path).unwrap(), BODY);
    }
    assert_eq!((server.asked(), seen.into_inner()), (1, BODY.len() as u64));
}

#[tokio::test]
async fn a_wrong_checksum_is_refused_and_nothing_is_kept() {
    let (server, folder) = (Server::start(&[Reply::Body("other".into())]).await, TempDir::new().unwrap());
    let finding = cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap_err();
    assert_eq!(finding.id, "download-checksum");
    assert!(finding.message.contains(&sha256_hex(b"other")), "{finding:?}");
    assert_eq!(stored(&folder), 0);
}

#[tokio::test]
async fn passing_faults_are_retried() {
    let server = Server::start(&[Reply::Status(503), Reply::Cut, whole()]).await;
    let folder = TempDir::new().unwrap();
    let cached = cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap();
    assert_eq!(std::fs::read_to_string(cached.path).unwrap(), BODY);
}

#[tokio::test]
async fn a_download_that_broke_off_carries_on_where_it_was() {
    let (server, folder) = (Server::start(&[Reply::Cut, Reply::Rest]).await, TempDir::new().unwrap());
    let cached = cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap();
    assert_eq!(std::fs::read_to_string(cached.path).unwrap(), BODY);
    assert!(server.requests.lock().unwrap()[1].contains("range: bytes=8-"));
}

#[tokio::test]
async fn a_pause_that_the_server_asks_for_is_kept_or_named() {
    let (server, folder) = (Server::start(&[Reply::Later("1"), whole()]).await, TempDir::new().unwrap());
    let began = std::time::Instant::now();
    cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap();
    assert!(began.elapsed() >= Duration::from_secs(1));

    let server = Server::start(&[Reply::Later("Fri, 01 Jan 2100 00:00:00 GMT")]).await;
    let finding = cache_in(&TempDir::new().unwrap()).fetch(&server.artifact(), quiet).await.unwrap_err();
    assert!(finding.message.contains("asks for a pause of") && server.asked() == 1, "{finding:?}");
}

#[tokio::test]
async fn those_waiting_share_a_failure_and_a_later_caller_tries_again() {
    let server = Server::start(&[Reply::Cut, whole()]).await;
    let folder = TempDir::new().unwrap();
    let once = Http::new(Proxy::default(), Patience { retry_for: Duration::ZERO, ..brisk() });
    let (cache, artifact) = (Cache::at(folder.path(), once), server.artifact());
    for outcome in join_all((0..5).map(|_| cache.fetch(&artifact, quiet))).await {
        assert!(outcome.unwrap_err().message.contains("broke off"));
    }
    assert_eq!((server.asked(), stored(&folder)), (1, 0));
    cache.fetch(&artifact, quiet).await.unwrap();
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let (server, folder) = (Server::start(&[Reply::Silence]).await, TempDir::new().unwrap());
    let patience = Patience { silence: Duration::from_millis(50), retry_for: Duration::ZERO, ..brisk() };
    let cache = Cache::at(folder.path(), Http::new(Proxy::default(), patience));
    let finding = cache.fetch(&server.artifact(), quiet).await.unwrap_err();
    assert!(finding.message.ends_with("the server went silent"), "{finding:?}");
}

#[tokio::test]
async fn a_damaged_file_in_the_cache_is_replaced() {
    let (server, folder) = (Server::start(&[whole()]).await, TempDir::new().unwrap());
    let path = cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap().path;
    std::fs::write(&path, "the whole").unwrap();
    cache_in(&folder).fetch(&server.artifact(), quiet).await.unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), BODY);
}

#[tokio::test]
async fn a_missing_file_is_named_at_once_without_the_urls_credentials() {
    let (server, folder) = (Server::start(&[Reply::Status(404)]).await, TempDir::new().unwrap());
    let url = format!("http://ann:sesame@{}/tool?signature=sesame", server.address);
    let artifact = Artifact { url, ..server.artifact() };
    let finding = cache_in(&folder).probe(&artifact).await.unwrap_err();
    assert_eq!(
        finding.message,
        format!(
            "cannot download tool 1.0 from http://{}/tool: the server answered 404 Not Found",
            server.address
        )
    );
    assert!(!format!("{artifact:?}").contains("sesame"));
    assert_eq!(server.asked(), 1);
    assert!(server.requests.lock().unwrap()[0].contains("authorization: Basic"));
}

#[tokio::test]
async fn a_published_digest_is_asked_for_once_and_a_cached_file_needs_no_server() {
    let sums = Server::start(&[Reply::Body(format!("{}  tool\n", sha256_hex(BODY.as_bytes())))]).await;
    let (server, folder) = (Server::start(&[whole()]).await, TempDir::new().unwrap());
    let digest = Digest::Published { url: sums.artifact().url, file: "tool".to_owned() };
    let artifact = Artifact { digest, ..server.artifact() };
    cache_in(&folder).fetch(&artifact, quiet).await.unwrap();
    cache_in(&folder).probe(&artifact).await.unwrap();
    assert_eq!((sums.asked(), server.asked()), (1, 1));
}

#[tokio::test]
async fn a_file_that_nobody_vouches_for_is_not_downloaded() {
    let sums = Server::start(&[Reply::Status(404)]).await;
    let (server, folder) = (Server::start(&[whole()]).await, TempDir::new().unwrap());
    for digest in [Digest::Unknown, Digest::Published { url: sums.artifact().url, file: "tool".to_owned() }] {
        let finding =
            cache_in(&folder).fetch(&Artifact { digest, ..server.artifact() }, quiet).await.unwrap_err();
        assert_eq!(
            (finding.id.as_str(), finding.setting),
            ("download-unpinned", Some("runc_binary_checksum"))
        );
    }
    assert_eq!(server.asked(), 0);
}

#[tokio::test]
async fn the_proxy_is_used_except_for_its_exceptions() {
    for (no_proxy, expected) in [(None, (1, 0)), (Some("127.0.0.1".to_owned()), (0, 1))] {
        let (proxy, server) = (Server::start(&[whole()]).await, Server::start(&[whole()]).await);
        let folder = TempDir::new().unwrap();
        let settings =
            Proxy { http: Some(format!("http://{}", proxy.address)), no_proxy, ..Proxy::default() };
        Cache::at(folder.path(), Http::new(settings, brisk()))
            .fetch(&server.artifact(), quiet)
            .await
            .unwrap();
        assert_eq!((proxy.asked(), server.asked()), expected);
    }
}

#[test]
fn the_jump_hosts_own_proxy_outranks_the_inventorys() {
    let inventory = Proxy { https: Some("http://nodes:3128".to_owned()), ..Proxy::default() };
    assert_eq!(choose_proxy(&inventory, |_| None).https, inventory.https);
    let own = choose_proxy(&inventory, |name| (name == "HTTPS_PROXY").then(|| "http://own:3128".to_owned()));
    assert_eq!(own.https.as_deref(), Some("http://own:3128"));
}

#[tokio::test]
async fn a_fetch_can_run_as_a_task() {
    let (server, folder) = (Server::start(&[whole()]).await, TempDir::new().unwrap());
    let (cache, artifact) = (cache_in(&folder), server.artifact());
    let cached = tokio::spawn(async move { cache.fetch(&artifact, quiet).await }).await.unwrap().unwrap();
    assert_eq!(cached.size, BODY.len() as u64);
}

#[tokio::test]
async fn a_chart_must_have_its_indexs_digest_and_is_then_found_without_the_repository() {
    let index = format!(
        "entries: {{web: [{{version: 1.0.0, digest: '{}', urls: [web.tgz]}}]}}",
        sha256_hex(BODY.as_bytes())
    );
    let index = || Reply::Body(index.clone());
    let replies =
        [index(), index(), index(), Reply::Body("other".into()), index(), whole(), Reply::Status(404)];
    let (server, folder) = (Server::start(&replies).await, TempDir::new().unwrap());
    let fetch = async |chart: &str, version: &str| {
        let item = format!(
            "name: a, namespace: a, repository: 'http://{}/c', chart: {chart}, version: {version}",
            server.address
        );
        let spec = crate::spec::fixture_with(1, 0, &format!("keelwright_helm_releases: [{{{item}}}]"));
        chart::fetch(&cache_in(&folder), &spec.runtime, &spec.helm.releases[0]).await
    };
    assert_eq!(fetch("shop", "1.0.0").await.unwrap_err().id, "chart-not-found");
    assert_eq!(fetch("web", "2.0.0").await.unwrap_err().fix, "choose from 1.0.0");
    let damaged = fetch("web", "1.0.0").await.unwrap_err();
    assert_eq!((&*damaged.id, damaged.place.is_some()), ("download-checksum", true));
    for _ in 0..2 {
        assert_eq!(fetch("web", "1.0.0").await.unwrap().sha256, sha256_hex(BODY.as_bytes()));
    }
    assert!(server.requests.lock().unwrap().last().unwrap().starts_with("GET /c/web.tgz "));
}
