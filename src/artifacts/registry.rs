//! Copies an image from a registry into the cache, by the ways that the nodes' containerd would use.
//!
//! Registry client crates know nothing of a mirror's path or headers, which inventories set.

use std::sync::{Mutex, PoisonError};

use futures::future::try_join_all;
use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::{Position, Url};

use super::http::{Fault, Http, starting_at};
use super::image::{Descriptor, Document, ImageName, MANIFEST_TYPES, Origin, Platform};
use super::{Cache, Stored, sums};
use crate::finding::Finding;
use crate::secret::Secret;
use crate::spec::{Arch, RegistryLogin, Runtime, setting};

/// Registries themselves refuse a larger manifest.
const LARGEST_MANIFEST: usize = 4 << 20;
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// An image for one architecture, whole in the cache.
pub struct Pulled {
    /// What the name points at, so that the image keeps upstream's digest.
    pub top: Descriptor,
    pub blobs: Vec<Stored>,
}

/// Gets a layer's digest, its bytes so far, and its size.
type Watcher<'a> = &'a (dyn Fn(&str, u64, Option<u64>) + Sync);

pub async fn pull(
    cache: &Cache,
    runtime: &Runtime,
    (image, arch): (&ImageName, Arch),
    progress: Watcher<'_>,
) -> Result<Pulled, Finding> {
    pull_from_any(cache, runtime, image, Some(arch), progress).await
}

/// The archive of a Helm chart.
pub(super) async fn pull_chart(
    cache: &Cache,
    runtime: &Runtime,
    name: &ImageName,
) -> Result<Stored, Finding> {
    Ok(pull_from_any(cache, runtime, name, None, &|_, _, _| {}).await?.blobs.remove(0))
}

/// Without an architecture, it is a chart.
async fn pull_from_any(
    cache: &Cache,
    runtime: &Runtime,
    image: &ImageName,
    arch: Option<Arch>,
    progress: Watcher<'_>,
) -> Result<Pulled, Finding> {
    let (mut reasons, mut backoff) = (Vec::new(), cache.http().backoff());
    // As containerd does, each round goes on to the next origin instead of waiting for one.
    loop {
        let mut transient = None;
        reasons.clear();
        for origin in image.origins(runtime) {
            let url = origin.manifest(&image.reference);
            let place = &url[Position::BeforeHost..Position::AfterPort];
            let client = Client {
                cache,
                http: cache.http().for_mirror(&origin.options),
                login: origin.login(runtime),
                origin,
                pass: Mutex::default(),
            };
            match client.pull(image, arch, progress).await {
                Ok(pulled) => return Ok(pulled),
                Err(Fault::Disk(error)) => return Err(cache.unwritable(&image.to_string(), &error)),
                Err(Fault::Status(StatusCode::NOT_FOUND)) => {
                    reasons.push(format!("{place} does not have it"))
                }
                Err(fault) => {
                    reasons.push(format!("{place}: {fault}"));
                    transient = transient.or(Some(fault).filter(Fault::may_pass));
                }
            }
        }
        let Some(fault) = transient else { break };
        if cache.http().before_retry(&image.to_string(), fault, &mut backoff).await.is_err() {
            break;
        }
    }
    let reasons = reasons.join("; ");
    let fix = if reasons.contains("answered 401") || reasons.contains("answered 403") {
        "check the image's name, and give the registry's login in containerd_registry_auth"
    } else if reasons.contains("certificate") {
        "add the registry's CA to this machine's trust store, or name its file in SSL_CERT_FILE"
    } else {
        "correct its version, let this machine reach the registry, or name a mirror in containerd_registries_mirrors"
    };
    let message = format!("{image} ({}) cannot be pulled: {reasons}", arch.map_or("a chart", Arch::name));
    Err(Finding::error("image-unavailable", message).fix(fix).setting(setting::CONTAINERD_REGISTRIES_MIRRORS))
}

struct Client<'a> {
    cache: &'a Cache,
    http: Http,
    origin: Origin,
    login: Option<&'a RegistryLogin>,
    /// What the registry last asked for.
    pass: Mutex<Option<Pass>>,
}

#[derive(Clone)]
enum Pass {
    Login,
    Token(Secret),
}

impl Client<'_> {
    async fn pull(
        &self,
        image: &ImageName,
        arch: Option<Arch>,
        progress: Watcher<'_>,
    ) -> Result<Pulled, Fault> {
        let unfit = |why: &str| Fault::Setup(why.to_owned());
        let (mut document, stored) = self.manifest(&image.reference).await?;
        let digest = format!("sha256:{}", stored.sha256);
        let top = Descriptor { media_type: document.media_type(), digest, size: stored.size };
        let Some(arch) = arch else {
            let archive = document.layers.iter().find(|layer| layer.media_type == CHART_LAYER);
            let archive = archive.ok_or_else(|| unfit("it is not a Helm chart"))?;
            return Ok(Pulled { top, blobs: vec![self.blob(archive, progress).await?] });
        };
        let mut blobs = vec![stored];
        if document.is_index() {
            let entry = document.entry_for(arch).ok_or_else(|| unfit("it has no such architecture"))?;
            let (inner, stored) = self.manifest(&entry.digest).await?;
            blobs.push(stored);
            document = inner;
        }
        let config = document.config.as_ref().ok_or_else(|| unfit("its manifest is not an image's"))?;
        let config = self.blob(config, progress).await?;
        match serde_json::from_str::<Platform>(&config.text()?) {
            Ok(platform) if platform.is(arch) => blobs.push(config),
            Ok(platform) => return Err(unfit(&format!("it is built for {}", platform.architecture))),
            Err(_) => return Err(unfit("its configuration names no architecture")),
        }
        blobs.extend(try_join_all(document.layers.iter().map(|layer| self.blob(layer, progress))).await?);
        Ok(Pulled { top, blobs })
    }

    /// Kept byte for byte, as its digest is its identity.
    async fn manifest(&self, reference: &str) -> Result<(Document, Stored), Fault> {
        let url = self.origin.manifest(reference);
        let bytes = body(self.get(&url, 0).await?).await?;
        if reference.contains(':') && reference != format!("sha256:{}", sums::sha256_hex(&bytes)) {
            return Err(Fault::Setup(format!("what it sent for {reference} has another digest")));
        }
        let document = serde_json::from_slice(&bytes)
            .map_err(|error| Fault::Setup(format!("what it sent is not a manifest ({error})")))?;
        Ok((document, self.cache.keep(&bytes)?))
    }

    async fn blob(&self, blob: &Descriptor, progress: Watcher<'_>) -> Result<Stored, Fault> {
        let digest = &blob.digest;
        let wanted = blob.sha256().ok_or_else(|| Fault::Setup(format!("{digest} is not a SHA-256")))?;
        let url = self.origin.blob(digest);
        let mut progress = |done, _| progress(digest, done, Some(blob.size));
        let found = self.cache.ensure(digest, |from| self.get(&url, from), wanted, &mut progress).await?;
        if found.sha256 != wanted {
            return Err(Fault::Setup(format!("what it sent for {digest} has another digest")));
        }
        Ok(found)
    }

    /// Asks without a login until the registry wants one, and again when a token has expired.
    async fn get(&self, url: &Url, from: u64) -> Result<Response, Fault> {
        let mut response = starting_at(self.request(url)?, from).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let pass = self.meet_challenge(&response).await?;
            *self.pass.lock().unwrap_or_else(PoisonError::into_inner) = Some(pass);
            response = starting_at(self.request(url)?, from).send().await?;
        }
        Http::accepted(response)
    }

    fn request(&self, url: &Url) -> Result<RequestBuilder, Fault> {
        let mut request = self.http.request(url.as_str())?.header(ACCEPT, MANIFEST_TYPES);
        for (name, value) in &self.origin.options.headers {
            request = request.header(name, value.expose());
        }
        Ok(match self.pass.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            Some(Pass::Token(token)) => request.bearer_auth(token.expose()),
            Some(Pass::Login) => self.logged_in(request),
            None => request,
        })
    }

    fn logged_in(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(login) => request.basic_auth(&login.username, Some(login.password.expose())),
            None => request,
        }
    }

    async fn meet_challenge(&self, refusal: &Response) -> Result<Pass, Fault> {
        let refused = || Fault::Status(refusal.status());
        // A redirect may have led to a server that the login is not meant for.
        if refusal.url().origin() != self.origin.manifest("").origin() {
            return Err(refused());
        }
        let header = refusal.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        let challenges = http_auth::parse_challenges(header.ok_or_else(refused)?).map_err(|_| refused())?;
        let Some(bearer) = challenges.iter().find(|each| each.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(Pass::Login);
        };
        let parameter = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let mut realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok()).ok_or_else(refused)?;
        if refusal.url().scheme() == "https" && realm.scheme() != "https" {
            return Err(Fault::Setup("it asks for the login over plain HTTP".to_owned()));
        }
        let asked = ["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?)));
        realm.query_pairs_mut().extend_pairs(asked);
        let response = self.logged_in(self.http.request(realm.as_str())?).send().await?;
        let answer: Value =
            serde_json::from_slice(&body(Http::accepted(response)?).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Pass::Token(Secret::new(token.ok_or_else(refused)?)))
    }
}

async fn body(response: Response) -> Result<Vec<u8>, Fault> {
    Http::start_of(response, LARGEST_MANIFEST).await
}

#[cfg(test)]
#[path = "registry_tests.rs"]
mod tests;
