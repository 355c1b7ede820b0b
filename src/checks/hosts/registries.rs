//! Whether each new node can pull its images, by the ways that its containerd would try.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use url::{Position, Url};

use super::{Scope, Seen};
use crate::facts::probe::{Answer, Question};
use crate::finding::Finding;
use crate::render;
use crate::spec::{EndpointMode, PodNetwork, Proxy, ServiceLb, Spec};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// One place to pull an image from.
#[derive(Clone, Debug)]
pub struct Source {
    /// Without any login.
    pub shown: String,
    pub question: Question,
    through_proxy: bool,
}

/// One image of each kind that the node will pull and does not have, so as to cover every registry.
pub fn images(scope: &Scope, seen: Seen) -> Vec<String> {
    let (spec, supply, live) = (scope.spec, &scope.spec.supply, scope.survey.live());
    let kubernetes =
        live.and_then(|live| live.setting("/imageRepository")).unwrap_or(&supply.kube_image_repo);
    let mut images = Vec::new();
    if seen.host.roles.control_plane {
        images.push(format!("{kubernetes}/kube-apiserver:v{}", spec.version));
        images.extend((spec.endpoint.mode == EndpointMode::KubeVip).then(|| render::kube_vip::image(spec)));
    }
    images.extend(spec.kube_proxy.enabled.then(|| format!("{kubernetes}/kube-proxy:v{}", spec.version)));
    images.push(supply.verify_image.clone());
    // What a running cluster's add-ons pull is in their own objects, whatever the inventory says.
    if live.is_none() {
        match &spec.pod_network {
            PodNetwork::Calico(calico) => {
                images.push(format!("{}/calico/node:v{}", supply.quay_image_repo, calico.version))
            }
            PodNetwork::Flannel { version, .. } if version.minor > 26 => {
                images.push(format!("{}/flannel-io/flannel:v{version}", supply.github_image_repo));
            }
            _ => {}
        }
        if let ServiceLb::MetalLb { version, .. } = &spec.service_lb {
            images.push(format!("{}/metallb/speaker:v{version}", supply.quay_image_repo));
        }
    }
    images.retain(|image| seen.is_new_node() && !seen.facts.images.contains(image));
    images
}

/// Registry, repository and tag or digest.
fn split(image: &str) -> (&str, String, &str) {
    let (registry, rest) = match image.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => ("docker.io", image),
    };
    let (repository, reference) =
        rest.split_once('@').or_else(|| rest.rsplit_once(':')).unwrap_or((rest, "latest"));
    let repository = repository.split(':').next().unwrap_or(repository);
    let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
    (registry, format!("{library}{repository}"), reference)
}

/// The mirrors in their order, and then the registry itself.
pub fn sources(spec: &Spec, image: &str) -> Vec<Source> {
    let (registry, repository, reference) = split(image);
    let configured = |prefix: &str| spec.runtime.registries.iter().find(|each| each.prefix == prefix);
    let configured = configured(registry).or_else(|| configured("_default"));
    let upstream = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    let server = configured.and_then(|each| each.server.as_deref()).unwrap_or(upstream);
    let mirrors = configured
        .iter()
        .flat_map(|each| &each.mirrors)
        .map(|mirror| (mirror.url.as_str(), mirror.override_path));
    let source = |(url, override_path): (&str, bool)| {
        let mut url = parse_url(url, "https")?;
        let base = url.path().trim_end_matches('/').to_owned();
        let api = if override_path || base.ends_with("/v2") { "" } else { "/v2" };
        url.set_path(&format!("{base}{api}/{repository}/manifests/{reference}"));
        url.set_query(Some(&format!("ns={registry}")));
        source(&spec.supply.proxy, &url)
    };
    mirrors.chain([(server, false)]).filter_map(source).collect()
}

fn parse_url(text: &str, scheme: &str) -> Option<Url> {
    Url::parse(&if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") }).ok()
}

/// Over plain HTTP we can ask for the image itself; over HTTPS, only see that the server answers.
fn source(proxy: &Proxy, url: &Url) -> Option<Source> {
    let place =
        |url: &Url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?));
    let ((host, port), is_plain) = (place(url)?, url.scheme() == "http");
    let authority = &url[Position::BeforeHost..Position::AfterPort];
    let shown = format!("{}://{authority}", url.scheme());
    let head = |target: &str| {
        format!(
            "HEAD {target} HTTP/1.1\r\nHost: {authority}\r\nAccept: {MANIFEST_TYPES}\r\nConnection: close\r\n"
        )
    };
    let via = if is_plain { &proxy.http } else { &proxy.https };
    let Some(via) = via.as_deref().filter(|_| !bypasses(proxy, &host)) else {
        let request = head(&url[Position::BeforePath..]) + "\r\n";
        let question =
            if is_plain { Question::Http { host, port, request } } else { Question::Tls(host, port) };
        return Some(Source { shown, question, through_proxy: false });
    };
    let via = parse_url(via, "http")?;
    let mut request = match is_plain {
        true => head(&format!("{shown}{}", &url[Position::BeforePath..])),
        false => format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n"),
    };
    if !via.username().is_empty() {
        let login = format!("{}:{}", via.username(), via.password().unwrap_or_default())
            .replace('+', "%2B")
            .replace('&', "%26")
            .replace('=', "%3D");
        let login: String = url::form_urlencoded::parse(login.as_bytes()).map(|(text, _)| text).collect();
        request += &format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(login));
    }
    let (host, port) = place(&via)?;
    let shown = format!("{shown} through the proxy {host}:{port}");
    let question = match via.scheme() {
        "http" => Question::Http { host, port, request: request + "\r\n" },
        _ => Question::Tcp(host, port),
    };
    Some(Source { shown, question, through_proxy: !is_plain })
}

/// As Go reads `no_proxy`.
fn bypasses(proxy: &Proxy, host: &str) -> bool {
    let ip = host.parse::<IpAddr>().ok();
    let mut entries = proxy
        .no_proxy
        .iter()
        .chain(&proxy.additional_no_proxy)
        .flat_map(|list| list.split(','))
        .map(str::trim);
    host == "localhost"
        || ip.is_some_and(|ip| ip.is_loopback())
        || entries.any(|entry| match entry.parse::<IpNet>() {
            Ok(net) => ip.is_some_and(|ip| net.contains(&ip)),
            Err(_) => {
                let name = entry.split(':').next().unwrap_or(entry).trim_start_matches(['*', '.']);
                entry == "*" || host == name || (!name.is_empty() && host.ends_with(&format!(".{name}")))
            }
        })
}

impl Source {
    /// A registry that wants a login has answered; a proxy that refuses a tunnel has not let us through.
    pub fn serves(&self, answer: &Answer) -> bool {
        match answer {
            Answer::Status(status) if self.through_proxy => *status == 200,
            Answer::Status(status) => matches!(status, 200..=399 | 401 | 405),
            other => matches!(other, Answer::Fine | Answer::Tls(_)),
        }
    }

    fn lacks_image(&self, answer: &Answer) -> bool {
        !self.through_proxy && *answer == Answer::Status(404)
    }
}

/// `tried` ends at the first source that serves the image, if one does.
pub fn judge(scope: &Scope, seen: Seen, image: &str, tried: &[(Source, Answer)]) -> Option<Finding> {
    let failed = || tried.iter().filter(|(source, answer)| !source.serves(answer));
    let describe = |(source, answer): &(Source, Answer)| match source.lacks_image(answer) {
        true => format!("{} does not have it", source.shown),
        false => format!("{}: {answer}", source.shown),
    };
    let reasons = failed().map(describe).collect::<Vec<_>>().join("; ");
    let some_lack_it = failed().any(|(source, answer)| source.lacks_image(answer));
    let finding = if failed().count() < tried.len() {
        let dead = failed().find(|(source, answer)| !source.lacks_image(answer))?;
        Finding::warning(
            "mirror-unreachable",
            format!("pulls will wait for a mirror and then go elsewhere: {}", describe(dead)),
        )
        .fix("mend that mirror, or take it out of containerd_registries_mirrors")
    } else if tried.is_empty() {
        return None;
    } else if some_lack_it {
        Finding::error("image-unavailable", format!("{image} cannot be pulled: {reasons}"))
            .fix("copy the image to the mirror, or correct its version")
    } else {
        Finding::error(
            "registry-unreachable",
            format!("nothing can be pulled from {}: {reasons}", split(image).0),
        )
        .fix("let the node reach it, set https_proxy, or name a mirror in containerd_registries_mirrors")
    };
    Some(scope.blame(
        finding.host(seen.name()),
        &["containerd_registries_mirrors", "https_proxy", "kube_image_repo"],
    ))
}
