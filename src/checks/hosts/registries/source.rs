//! The places that a node's containerd would pull an image from, and how to ask each.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use url::{Position, Url};

use super::{Scope, Seen};
use crate::artifacts::{ImageName, MANIFEST_TYPES, Origin};
use crate::facts::probe::{Answer, Manifest, Question};
use crate::render::containerd;
use crate::secret;
use crate::spec::Mirror;

#[derive(Clone, Debug)]
pub struct Source {
    /// Without any login.
    pub shown: String,
    /// Host and port, by which containerd finds its login.
    pub authority: String,
    pub question: Question,
    has_login: bool,
    /// The answer is the proxy's, not the registry's.
    only_tunnel: bool,
}

/// The mirrors in their order, and then the registry itself.
pub fn sources(scope: &Scope, seen: Seen, image: &str) -> Vec<Source> {
    let (image, runtime) = (ImageName::parse(image), &scope.spec.runtime);
    // Where a registry has no `hosts.toml`, containerd reads its folder as Docker would.
    let folder = || format!("{}/{}", containerd::REGISTRIES, image.registry);
    let authorities = image.settings(runtime).is_none().then(folder);
    let ask = |origin: &Origin| {
        source(scope, seen, &origin.options, &origin.manifest(&image.reference), authorities.clone())
    };
    image.origins(runtime).iter().filter_map(ask).collect()
}

fn proxy_url(text: &str) -> Option<Url> {
    Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") }).ok()
}

fn place(url: &Url) -> Option<(String, u16)> {
    Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
}

fn source(
    scope: &Scope,
    seen: Seen,
    mirror: &Mirror,
    url: &Url,
    authorities: Option<String>,
) -> Option<Source> {
    let (spec, (host, port), is_plain) = (scope.spec, place(url)?, url.scheme() == "http");
    let proxy = if is_plain { &spec.supply.proxy.http } else { &spec.supply.proxy.https };
    let proxy = proxy.as_ref().filter(|_| !bypasses(&containerd::no_proxy(spec, seen.node), &host, port));
    let via = proxy.and_then(|proxy| proxy_url(proxy));
    let site = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]);
    let shown = match via.as_ref().and_then(place) {
        Some((host, port)) => format!("{site} through the proxy {host}:{port}"),
        None => site.clone(),
    };
    // As it is written: to containerd, `mirror:443` is not `mirror`.
    let authority = mirror.url.rsplit("://").next()?.split('/').next()?.rsplit('@').next()?.to_owned();
    let login = spec.runtime.logins.iter().find(|login| login.registry == authority);
    let has_login =
        login.is_some() || mirror.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    // In another's cluster a new node takes its CAs and logins from a peer, and has none of them yet.
    let knows_all = scope.survey.live().is_none_or(|live| live.ours);
    if (has_login || !is_plain) && knows_all && seen.facts.commands.contains("curl") {
        let question = Question::Manifest(Box::new(Manifest {
            url: format!("{site}{}", &url[Position::BeforePath..]),
            mirror: mirror.clone(),
            authorities,
            login: login.map(|login| (login.username.clone(), login.password.clone())),
            proxy: proxy.cloned(),
        }));
        return Some(Source { shown, authority, question, has_login, only_tunnel: false });
    }
    let question = without_curl(url, via.as_ref())?;
    Some(Source { shown, authority, question, has_login, only_tunnel: via.is_some() && !is_plain })
}

/// Over plain HTTP, bash can ask for the image itself; over HTTPS, only see that the server answers.
fn without_curl(url: &Url, via: Option<&Url>) -> Option<Question> {
    let ((host, port), is_plain) = (place(url)?, url.scheme() == "http");
    let (authority, path) = (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
    let head = |target: &str| {
        format!(
            "HEAD {target} HTTP/1.1\r\nHost: {authority}\r\nAccept: {MANIFEST_TYPES}\r\nConnection: close\r\n"
        )
    };
    let Some(via) = via else {
        let request = head(path) + "\r\n";
        return Some(if is_plain {
            Question::Http { host, port, request }
        } else {
            Question::Tls(host, port)
        });
    };
    let mut request = match is_plain {
        true => head(&format!("http://{authority}{path}")),
        false => format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n"),
    };
    if let Some((user, password)) = secret::login_in(via) {
        let login = STANDARD.encode(format!("{user}:{}", password.expose()));
        request += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    let (host, port) = place(via)?;
    Some(match via.scheme() {
        "http" => Question::Http { host, port, request: request + "\r\n" },
        _ => Question::Tcp(host, port),
    })
}

/// As Go reads `no_proxy`.
fn bypasses(no_proxy: &str, host: &str, port: u16) -> bool {
    let ip = host.parse::<IpAddr>().ok();
    host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || no_proxy.split(',').map(str::trim).any(|entry| match entry.parse::<IpNet>() {
            Ok(net) => ip.is_some_and(|ip| net.contains(&ip)),
            Err(_) => {
                let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).to_lowercase();
                let parent = name.trim_start_matches(['*', '.']);
                entry == "*" || host == name || (!parent.is_empty() && host.ends_with(&format!(".{parent}")))
            }
        })
}

impl Source {
    /// A registry that wants a token has answered; a proxy that refuses a tunnel has not let us through.
    pub fn serves(&self, answer: &Answer) -> bool {
        match answer {
            Answer::Status(status) if self.only_tunnel => *status == 200,
            Answer::Status(status) => matches!(status, 200..=399 | 401 | 405),
            other => matches!(other, Answer::Fine | Answer::Tls(_)),
        }
    }

    pub(super) fn lacks_image(&self, answer: &Answer) -> bool {
        !self.only_tunnel && *answer == Answer::Status(404)
    }

    pub(super) fn describe(&self, answer: &Answer) -> String {
        match answer {
            Answer::LoginRefused if !self.has_login => format!("{} wants a login", self.shown),
            _ if self.lacks_image(answer) => format!("{} does not have it", self.shown),
            _ => format!("{}: {answer}", self.shown),
        }
    }
}
