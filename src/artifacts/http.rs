//! HTTP with deadlines, retries, proxies, and errors that name their cause.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity, NoProxy, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::backoff::Backoff;
use crate::spec::{Mirror, Proxy, Timeouts};

const MOST_REDIRECTS: usize = 10;

/// Is told of each pause before another attempt.
pub type OnRetry = Arc<dyn Fn(String) + Send + Sync>;

/// A transfer has no limit of its own: it may take as long as bytes arrive.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub connect: Duration,
    /// The longest that a server may send nothing.
    pub silence: Duration,
    /// For how long attempts may fail without getting any further.
    pub retry_for: Duration,
    /// Before the second attempt; it grows with each one.
    pub pause: Duration,
}

impl Patience {
    /// Rides out a hiccup.
    pub fn brief(timeouts: Timeouts) -> Self {
        Self {
            connect: timeouts.duration(10),
            silence: timeouts.duration(30),
            retry_for: timeouts.duration(1),
            pause: Duration::from_millis(500),
        }
    }

    /// Rides out a site's restart.
    pub fn long(timeouts: Timeouts) -> Self {
        Self { retry_for: timeouts.duration(120), pause: Duration::from_secs(1), ..Self::brief(timeouts) }
    }
}

#[derive(Debug)]
pub enum Fault {
    Status(StatusCode),
    /// With the pause that the server asks for.
    Busy(StatusCode, Duration),
    /// The request or the transfer broke off.
    Link(String),
    /// Another attempt would end the same way.
    Setup(String),
    Disk(std::io::Error),
}

impl Fault {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Busy(..) | Self::Link(_))
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Busy(status, pause) if !pause.is_zero() => {
                write!(f, "the server answered {status}, and asks for a pause of {} s", pause.as_secs())
            }
            Self::Status(status) | Self::Busy(status, _) => write!(f, "the server answered {status}"),
            Self::Link(cause) | Self::Setup(cause) => f.write_str(cause),
            Self::Disk(error) => error.fmt(f),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Disk(error)
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let causes: Vec<String> = chain.map(ToString::to_string).collect();
        let root = causes.last().cloned().unwrap_or_default();
        let root = root.split(" (os error").next().unwrap_or_default().to_owned();
        if error.is_timeout() {
            Self::Link(
                if error.is_connect() { "the connection timed out" } else { "the server went silent" }.into(),
            )
        } else if causes.iter().any(|cause| cause.contains("dns error")) {
            let fault = if root.contains("Temporary failure") { Self::Link } else { Self::Setup };
            fault("the name does not resolve".into())
        } else if error.is_builder() || error.is_redirect() || root.contains("certificate") {
            Self::Setup(root)
        } else if error.is_body() || error.is_decode() {
            Self::Link(format!("the transfer broke off ({root})"))
        } else {
            Self::Link(root)
        }
    }
}

pub struct Http {
    proxy: Proxy,
    pub patience: Patience,
    pub on_retry: Option<OnRetry>,
    /// CAs to trust beyond this machine's own store, as PEM.
    pub trusted: Option<String>,
    /// Its settings for TLS count too.
    mirror: Mirror,
    /// Made on first use: reading the trust store is slow, and a warm cache never needs it.
    client: OnceLock<Result<Client, String>>,
}

impl Http {
    pub fn new(proxy: Proxy, patience: Patience) -> Self {
        Self {
            proxy,
            patience,
            on_retry: None,
            trusted: None,
            mirror: Mirror::default(),
            client: OnceLock::new(),
        }
    }

    /// A mirror's certificate files are paths on the nodes; those that this machine has too are used.
    pub fn for_mirror(&self, mirror: &Mirror) -> Self {
        Self {
            mirror: mirror.clone(),
            trusted: self.trusted.clone(),
            ..Self::new(self.proxy.clone(), self.patience)
        }
    }

    fn authorities(&self) -> Vec<Certificate> {
        let files = self.mirror.ca.iter().filter_map(|path| std::fs::read(path).ok());
        let all = files.chain(self.trusted.clone().map(String::into_bytes));
        all.filter_map(|pem| Certificate::from_pem_bundle(&pem).ok()).flatten().collect()
    }

    fn identity(&self) -> Option<Identity> {
        self.mirror.client.iter().find_map(|(certificate, key)| {
            let key = std::fs::read(key).unwrap_or_default();
            Identity::from_pem(&[std::fs::read(certificate).ok()?, key].join(&b'\n')).ok()
        })
    }

    fn builder(&self) -> reqwest::Result<ClientBuilder> {
        let mut builder = Client::builder()
            .user_agent(concat!("keelwright/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.patience.connect)
            .read_timeout(self.patience.silence)
            .redirect(Policy::custom(|attempt| {
                let was_secure = attempt.previous().iter().any(|url| url.scheme() == "https");
                if was_secure && attempt.url().scheme() != "https" {
                    attempt.error("it redirects from HTTPS to plain HTTP")
                } else if attempt.previous().len() > MOST_REDIRECTS {
                    attempt.error("it redirects without end")
                } else {
                    attempt.follow()
                }
            }))
            .tls_danger_accept_invalid_certs(self.mirror.skip_verify)
            .no_proxy();
        if let Some(identity) = self.identity() {
            builder = builder.identity(identity);
        }
        let exceptions = NoProxy::from_string(&self.exceptions());
        if let Some(url) = &self.proxy.http {
            builder = builder.proxy(reqwest::Proxy::http(url)?.no_proxy(exceptions.clone()));
        }
        if let Some(url) = &self.proxy.https {
            builder = builder.proxy(reqwest::Proxy::https(url)?.no_proxy(exceptions));
        }
        Ok(builder)
    }

    fn client(&self) -> Result<&Client, Fault> {
        let made = self.client.get_or_init(|| {
            let builder = || self.builder().map_err(|_| "the proxy's URL is not valid".to_owned());
            match builder()?.tls_certs_merge(self.authorities()).build() {
                Ok(client) => Ok(client),
                // A machine with no trust store can still use a plain HTTP mirror.
                Err(_) => builder()?
                    .tls_certs_only(self.authorities())
                    .build()
                    .map_err(|error| Fault::from(error).to_string()),
            }
        });
        made.as_ref().map_err(|cause| Fault::Setup(cause.clone()))
    }

    pub fn proxy_for(&self, url: &str) -> Option<&str> {
        let url = Url::parse(url).ok()?;
        self.proxy.for_url(&url, &self.exceptions())
    }

    fn exceptions(&self) -> String {
        self.proxy
            .no_proxy
            .iter()
            .chain(&self.proxy.additional_no_proxy)
            .cloned()
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn request(&self, url: &str) -> Result<RequestBuilder, Fault> {
        Ok(self.client()?.get(url))
    }

    pub fn accepted(response: Response) -> Result<Response, Fault> {
        let busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS];
        match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT => Ok(response),
            status if status.is_server_error() || busy.contains(&status) => {
                Err(Fault::Busy(status, retry_after(&response).unwrap_or_default()))
            }
            status => Err(Fault::Status(status)),
        }
    }

    /// The response, with its body still to be read. A server need not heed `from`, a count of bytes.
    pub async fn get(&self, url: &str, from: u64) -> Result<Response, Fault> {
        Self::accepted(starting_at(self.request(url)?, from).send().await?)
    }

    /// The start of a small file.
    pub async fn text(&self, url: &str) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&Self::start_of(self.get(url, 0).await?, 1 << 20).await?).into_owned())
    }

    /// Stops reading once it has `enough` bytes.
    pub async fn start_of(mut response: Response, enough: usize) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while body.len() < enough
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.patience.pause, self.patience.retry_for)
    }

    /// Pauses if `fault` is worth another attempt, and otherwise hands it back.
    pub async fn before_retry(&self, what: &str, fault: Fault, backoff: &mut Backoff) -> Result<(), Fault> {
        let asked = if let Fault::Busy(_, asked) = fault { asked } else { Duration::ZERO };
        let Some(pause) = backoff.pause(asked).filter(|_| fault.may_pass()) else { return Err(fault) };
        if let Some(tell) = &self.on_retry {
            tell(format!("trying {what} again in {} s: {fault}", pause.as_secs()));
        }
        tokio::time::sleep(pause).await;
        Ok(())
    }

    pub async fn retrying<T, F>(&self, what: &str, attempt: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(fault) => self.before_retry(what, fault, &mut backoff).await?,
            }
        }
    }
}

pub fn starting_at(request: RequestBuilder, from: u64) -> RequestBuilder {
    if from == 0 { request } else { request.header(RANGE, format!("bytes={from}-")) }
}

/// The header holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let until =
        || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

/// The jump host's own proxy where its environment names one; otherwise the one that the nodes use.
pub fn choose_proxy(inventory: &Proxy, variable: impl Fn(&str) -> Option<String>) -> Proxy {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_uppercase()]
            .iter()
            .filter_map(|name| variable(name))
            .find(|v| !v.is_empty())
    };
    let http = either_case("http_proxy").or_else(|| either_case("all_proxy"));
    let https = either_case("https_proxy").or_else(|| either_case("all_proxy"));
    let mut proxy = inventory.clone();
    if http.is_some() || https.is_some() {
        (proxy.http, proxy.https) = (http, https);
    }
    proxy.additional_no_proxy.extend(either_case("no_proxy"));
    proxy.additional_no_proxy.push("localhost,127.0.0.0/8,::1".to_owned());
    proxy
}

/// A URL without its login and query, either of which may be a credential.
pub fn shown(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) if url.has_host() => {
            let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
            format!("{}://{place}", url.scheme())
        }
        _ => "a malformed URL".to_owned(),
    }
}

/// A URL's scheme, host and port.
pub fn site(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort])
}

pub fn site_of(url: &str) -> String {
    Url::parse(url).map_or_else(|_| shown(url), |url| site(&url))
}
