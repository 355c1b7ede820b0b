//! Pulls against registries that are played by a function.

use std::time::Duration;

use super::super::registries::{Pull, Retry};
use super::*;
use crate::artifacts::ImageName;
use crate::facts::probe::{Answer, Curl, Question, Response};

const IMAGE: &str = "registry.k8s.io/pause:3.10";
const INDEX: &str = r#"{"manifests": [
    {"mediaType": "m", "size": 1, "digest": "sha256:arm", "platform": {"os": "linux", "architecture": "arm64"}},
    {"mediaType": "m", "size": 1, "digest": "sha256:amd", "platform": {"os": "linux", "architecture": "amd64"}}]}"#;
const MANIFEST: &str =
    r#"{"config": {"mediaType": "c", "size": 1, "digest": "sha256:config"}, "layers": []}"#;
const MIRROR: &str = "containerd_registries: {registry.k8s.io: ['https://mirror.example.com']}";
/// `bob:sloe`.
const LOGIN: &str = "Authorization: Basic Ym9iOnNsb2U=";

fn reply(status: u16, header: Option<(&str, &str)>, body: &str) -> Answer {
    let headers = Vec::from_iter(header.map(|(name, value)| (name.to_owned(), value.to_owned())));
    Answer::Response(Response { status, headers, body: body.into(), seconds: 0 })
}

fn status(status: u16) -> Answer {
    reply(status, None, "")
}

fn redirect(to: &str) -> Answer {
    reply(307, Some(("Location", to)), "")
}

fn serve(asked: &Curl) -> Answer {
    match &asked.url {
        url if url.contains("/manifests/sha256:amd") => reply(200, None, MANIFEST),
        url if url.contains("/manifests/3.10") => reply(200, None, INDEX),
        url if url.contains("/blobs/sha256:config") => status(206),
        _ => status(404),
    }
}

struct Probed {
    asked: Vec<Question>,
    retry: Option<Retry>,
    finding: Option<Finding>,
}

impl Probed {
    fn verdict(&self) -> String {
        self.finding
            .as_ref()
            .map(|finding| format!("{} {}", finding.severity, finding.id))
            .unwrap_or_default()
    }

    fn requests(&self) -> impl Iterator<Item = &Curl> {
        self.asked
            .iter()
            .filter_map(|question| if let Question::Curl(curl) = question { Some(&**curl) } else { None })
    }
}

fn probe_with(world: &World, image: &str, answer: impl Fn(&Question) -> Answer) -> Probed {
    world.judged(|scope| {
        let seen = scope.host("cp1").unwrap();
        let (mut pull, mut asked) = (Pull::new(scope, seen, ImageName::parse(image), false), Vec::new());
        while let Some(question) = pull.question() {
            pull.advance(&answer(&question));
            asked.push(question);
        }
        Probed { asked, retry: pull.retry(), finding: pull.judge(scope, seen) }
    })
}

fn probe(variables: &str, image: &str, registry: impl Fn(&Curl) -> Answer) -> Probed {
    let world = World::new(1, 0, variables).with("cp1", |facts| facts.commands.extend(["curl".into()]));
    probe_with(&world, image, |question| match question {
        Question::Curl(asked) => registry(asked),
        other => panic!("{other:?}"),
    })
}

#[test]
fn a_healthy_registry_is_asked_for_the_nodes_platform_and_the_start_of_one_blob() {
    let probed = probe("", IMAGE, serve);
    assert_eq!((probed.verdict().as_str(), probed.asked.len()), ("", 3));
    assert_eq!(probed.requests().last().unwrap().headers, ["Range: bytes=0-1023"]);
}

#[test]
fn a_blocked_host_behind_a_redirect_is_named_without_its_signature() {
    for redirected in ["/manifests/", "/blobs/"] {
        let probed = probe("", IMAGE, |asked| match &asked.url {
            url if url.starts_with("https://cdn.example.net/") => Answer::TimedOut,
            url if url.contains(redirected) => redirect("https://cdn.example.net/x?signature=abc"),
            _ => serve(asked),
        });
        assert_eq!(probed.verdict(), "error registry-unreachable");
        let Finding { message, fix, .. } = probed.finding.unwrap();
        assert!(message.ends_with("redirects to https://cdn.example.net: timed out"), "{message}");
        assert!(fix.contains("reach cdn.example.net"), "{fix}");
    }
}

#[test]
fn a_web_page_in_a_registrys_place_and_a_slow_registry_are_named() {
    let page = probe("", IMAGE, |_| reply(200, None, "\n<!DOCTYPE html><title>Sign in</title>"));
    assert_eq!(page.verdict(), "error registry-unreachable");
    assert!(page.finding.unwrap().message.contains("HTML page"));

    let slow_for = |part: &'static str| {
        probe("", IMAGE, |asked| match serve(asked) {
            Answer::Response(response) if asked.url.contains(part) => {
                Answer::Response(Response { seconds: 4, ..response })
            }
            other => other,
        })
    };
    assert_eq!([slow_for("/v2/").verdict(), slow_for("/blobs/").verdict()], ["warning registry-slow", ""]);
}

#[test]
fn passing_errors_are_retried_and_permanent_ones_are_not() {
    let briefly = |seconds| Some(Retry::Briefly(Duration::from_secs(seconds)));
    for (answer, verdict, retry) in [
        (reply(429, Some(("Retry-After", "3")), ""), "warning registry-busy", briefly(3)),
        (status(503), "warning registry-busy", briefly(0)),
        (Answer::Refused, "error registry-unreachable", Some(Retry::WhileAway)),
        (Answer::Failed("ssl routines::wrong version number".into()), "error registry-unreachable", None),
        (status(404), "error image-unavailable", None),
        (status(401), "error registry-login-refused", None),
        (status(403), "error registry-unreachable", None),
        (Answer::Untrusted("self-signed".into()), "error registry-untrusted", None),
        (reply(200, None, "<html>Please sign in</html>"), "error registry-unreachable", None),
        (reply(200, None, r#"{"manifests": []}"#), "error image-unavailable", None),
        (redirect("/again"), "error registry-unreachable", None),
        (redirect("file:///etc/hosts"), "error registry-unreachable", None),
    ] {
        // As on a site without internet.
        let probed = probe(MIRROR, IMAGE, |asked| match asked.url.starts_with("https://mirror.") {
            true => answer.clone(),
            false => Answer::NoSuchName,
        });
        assert_eq!((probed.verdict().as_str(), probed.retry), (verdict, retry), "{answer:?}");
    }
}

#[test]
fn a_login_goes_to_the_token_service_and_nothing_secret_follows_a_redirect() {
    let variables = "containerd_registries_mirrors: [{prefix: registry.k8s.io, mirrors: \
        [{host: 'https://mirror.example.com', header: {X-Key: secret}}]}]\n\
        containerd_registry_auth: [{registry: mirror.example.com, username: bob, password: sloe}]";
    let challenge =
        |realm: &str| reply(401, Some(("WWW-Authenticate", &format!("Bearer realm=\"{realm}\""))), "");
    let probed = probe(variables, IMAGE, |asked| {
        let has = |header: &str| asked.headers.iter().any(|each| each == header);
        match &asked.url {
            url if url.starts_with("https://auth.") && has(LOGIN) => reply(200, None, r#"{"token": "ours"}"#),
            url if url.starts_with("https://cdn.example.net/token") => {
                reply(200, None, r#"{"token": "public"}"#)
            }
            url if url.starts_with("https://cdn.") && has("Authorization: Bearer public") => status(200),
            url if url.starts_with("https://cdn.") => challenge("https://cdn.example.net/token"),
            _ if !has("Authorization: Bearer ours") => challenge("https://auth.example.com/token"),
            url if url.contains("/blobs/") => redirect("https://cdn.example.net/blob"),
            _ => serve(asked),
        }
    });
    assert_eq!(probed.verdict(), "");
    let to_cdn = probed.requests().filter(|asked| asked.url.starts_with("https://cdn."));
    let sent: Vec<&String> =
        to_cdn.flat_map(|asked| &asked.headers).filter(|it| !it.starts_with("Range")).collect();
    assert_eq!(sent, ["Authorization: Bearer public"]);
}

#[test]
fn a_login_for_docker_io_is_given_to_the_host_that_serves_it() {
    for name in ["docker.io", "index.docker.io", "https://index.docker.io/v1/"] {
        let variables =
            format!("containerd_registry_auth: [{{registry: '{name}', username: bob, password: sloe}}]");
        let wants_login =
            |asked: &Curl| if asked.headers.contains(&LOGIN.into()) { serve(asked) } else { status(401) };
        assert_eq!(probe(&variables, "pause:3.10", wants_login).verdict(), "", "{name}");
        let world = World::new(1, 0, &variables);
        let files = world.judged(|scope| {
            let node = scope.host("cp1").unwrap().node;
            crate::render::containerd::service_files(
                scope.spec,
                &scope.spec.hosts[0],
                node,
                &scope.spec.runtime.containerd,
            )
        });
        assert!(files[0].content.contains("configs.\"registry-1.docker.io\".auth"), "{}", files[0].content);
    }
}

#[test]
fn a_dead_mirror_is_a_warning_where_the_registry_serves() {
    let probed =
        probe(
            MIRROR,
            IMAGE,
            |asked| if asked.url.contains("mirror.") { Answer::Refused } else { serve(asked) },
        );
    assert_eq!((probed.verdict().as_str(), probed.retry), ("warning mirror-unreachable", None));
}

#[test]
fn without_curl_images_are_asked_for_where_containerd_would_ask() {
    let variables = "https_proxy: http://bob:p%40ss@proxy.example.com:3128\nadditional_no_proxy: .corp.example\n\
        containerd_registries_mirrors:\n- prefix: docker.io\n  mirrors:\n\
        \x20 - {host: 'http://192.0.2.5:5000/v2/hub', override_path: true}\n  - {host: 'https://cache.corp.example'}";
    let world = World::new(1, 0, variables);
    let probed = probe_with(&world, "busybox:1.36", |_| Answer::Refused);
    let [plain, direct, tunnelled] = &probed.asked[..] else { panic!("{:#?}", probed.asked) };
    assert!(matches!(plain, Question::Http { port: 5000, request, .. }
        if request.starts_with("GET /v2/hub/library/busybox/manifests/1.36?ns=docker.io ")));
    assert_eq!(*direct, Question::Tls("cache.corp.example".into(), 443));
    assert!(matches!(tunnelled, Question::Tunnel { port: 3128, request, .. }
        if request.starts_with("CONNECT registry-1.docker.io:443 ") && request.contains("Basic Ym9iOnBAc3M=")));
    assert!(!probed.finding.unwrap().message.contains("bob"));
    assert_eq!(probe_with(&world, IMAGE, |_| Answer::Tunnel(200)).verdict(), "note probe-untested");
    assert_eq!(probe_with(&world, IMAGE, |_| Answer::Tunnel(407)).verdict(), "error registry-unreachable");
}

#[test]
fn a_mirror_on_the_nodes_own_subnet_is_asked_without_the_proxy_and_with_its_own_login() {
    let variables = "https_proxy: http://proxy.example.com:3128\n\
        containerd_registries: {docker.io: ['https://192.0.2.5:5443', 'https://ann:s%40fe+1@far.example.com']}\n\
        containerd_registry_auth: [{registry: '192.0.2.5:5443', username: bob, password: sloe}]";
    let probed = probe(variables, "busybox:1.36", |_| status(401));
    let with_login =
        probed.requests().filter_map(|asked| Some((asked.proxy.is_some(), asked.headers.get(1)?.clone())));
    let anns = format!("Authorization: Basic {}", crate::render::base64("ann:s@fe+1"));
    assert_eq!(with_login.collect::<Vec<_>>(), [(false, LOGIN.to_owned()), (true, anns)]);
}
