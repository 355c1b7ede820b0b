//! The places that a node's containerd would pull an image from, and how the node can put a request to each.

use url::{Position, Url};

use super::{Scope, Seen};
use crate::artifacts::{ImageName, Origin, site};
use crate::facts::probe::{Curl, Question};
use crate::render::{base64, containerd};
use crate::secret;
use crate::spec::Proxy;

#[derive(Clone)]
pub struct Source {
    pub origin: Origin,
    /// The image's manifest there.
    pub manifest: Url,
    /// Host and port, by which containerd finds its login.
    pub authority: String,
    /// As the value of an `Authorization` header.
    pub login: Option<String>,
    /// In another's cluster a new node takes its CAs and logins from a peer, and has none of them yet.
    pub knows_credentials: bool,
    /// A folder of further CAs.
    authorities: Option<String>,
    trusted: Option<String>,
    proxy: Proxy,
    no_proxy: String,
    has_curl: bool,
}

/// The mirrors in their order, and then the registry itself.
pub fn sources(scope: &Scope, seen: Seen, image: &ImageName) -> Vec<Source> {
    let spec = scope.spec;
    // Where a registry has no `hosts.toml`, containerd reads its folder as Docker would.
    let folder = format!("{}/{}", containerd::REGISTRIES, image.registry);
    let source = |origin: Origin| {
        // As it is written: to containerd, `mirror:443` is not `mirror`.
        let authority =
            origin.options.url.rsplit("://").next()?.split('/').next()?.rsplit('@').next()?.to_owned();
        let login = spec.runtime.logins.iter().find(|login| login.registry == authority);
        Some(Source {
            manifest: origin.manifest(&image.reference),
            login: login.map(|login| basic(&login.username, login.password.expose())),
            knows_credentials: scope.survey.live().is_none_or(|live| live.ours),
            authorities: image.settings(&spec.runtime).is_none().then(|| folder.clone()),
            trusted: spec.supply.authorities.clone(),
            proxy: spec.supply.proxy.clone(),
            no_proxy: containerd::no_proxy(spec, seen.node),
            has_curl: seen.facts.commands.contains("curl"),
            authority,
            origin,
        })
    };
    image.origins(&spec.runtime).into_iter().filter_map(source).collect()
}

impl Source {
    /// Without curl, bash can ask over plain HTTP; over HTTPS it can only see that the server answers.
    pub fn get(&self, url: &Url, headers: Vec<String>) -> Option<Question> {
        let target = format!("{}{}", site(url), &url[Position::BeforePath..Position::AfterQuery]);
        let proxy = self.proxy_for(url);
        if self.has_curl {
            return Some(Question::Curl(Box::new(Curl {
                url: target,
                headers,
                mirror: self.origin.options.clone(),
                authorities: self.authorities.clone(),
                trusted: self.trusted.clone(),
                trusts_system: true,
                proxy: proxy.map(str::to_owned),
            })));
        }
        let ((host, port), is_plain) = (place(url)?, url.scheme() == "http");
        let get = |target: &str| {
            let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
            let authority = &url[Position::BeforeHost..Position::AfterPort];
            format!("GET {target} HTTP/1.1\r\nHost: {authority}\r\n{headers}Connection: close\r\n")
        };
        let Some(via) = proxy.and_then(proxy_url) else {
            let request = get(&url[Position::BeforePath..Position::AfterQuery]) + "\r\n";
            return Some(if is_plain {
                Question::Http { host, port, request }
            } else {
                Question::Tls(host, port)
            });
        };
        let mut request = if is_plain {
            get(&target)
        } else {
            format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n")
        };
        if let Some((user, password)) = secret::login_in(&via) {
            request += &format!("Proxy-Authorization: {}\r\n", basic(&user, password.expose()));
        }
        request += "\r\n";
        let (host, port) = place(&via)?;
        Some(match via.scheme() {
            "http" if is_plain => Question::Http { host, port, request },
            "http" => Question::Tunnel { host, port, request },
            _ => Question::Tcp(host, port),
        })
    }

    /// The site of `url` and the way there, without any login, path or signature.
    pub fn show(&self, url: &Url) -> String {
        match self.proxy_for(url).and_then(|proxy| place(&proxy_url(proxy)?)) {
            Some((host, port)) => format!("{} through the proxy {host}:{port}", site(url)),
            None => site(url),
        }
    }

    pub fn has_login(&self) -> bool {
        let headers = &self.origin.options.headers;
        self.login.is_some() || headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }

    pub fn proxy_for(&self, url: &Url) -> Option<&str> {
        self.proxy.for_url(url, &self.no_proxy)
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", base64(format!("{user}:{password}")))
}

fn proxy_url(text: &str) -> Option<Url> {
    Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") }).ok()
}

fn place(url: &Url) -> Option<(String, u16)> {
    Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
}
