//! The API endpoint as each host sees it: its name, and the way there.

use std::net::IpAddr;

use super::vip::VIP_SETTINGS;
use super::{Scope, Seen};
use crate::edit::Edit;
use crate::facts::probe::{Answer, Certificate, Greeting, Question};
use crate::finding::{Finding, Severity};
use crate::spec::{EndpointMode, Setting, setting};
use crate::text;

const NAME_SETTING: &Setting = setting::APISERVER_LOADBALANCER_DOMAIN_NAME;
const HOSTS_FILE_SETTING: &Setting = setting::KEELWRIGHT_WRITE_HOSTS_FILE;

/// The endpoint's name, if it has one that must be looked up.
pub fn name<'a>(scope: &Scope<'a>) -> Option<&'a str> {
    let host = scope.survey.layout.endpoint_host.as_str();
    (host.parse::<IpAddr>().is_err() && !["", "localhost"].contains(&host)).then_some(host)
}

/// What the name should lead to, where we know.
fn address(scope: &Scope) -> Option<IpAddr> {
    let direct = || scope.survey.layout.control_planes().next().map(|node| node.access_ip);
    match scope.spec.endpoint.mode {
        EndpointMode::Direct if scope.is_first_install() => direct(),
        _ => scope.spec.endpoint.address,
    }
}

/// Why the name is no use, as the end of a sentence.
fn name_fault(scope: &Scope, answer: &Answer) -> Option<(&'static str, String)> {
    let Answer::Addresses(found) = answer else {
        let why = if *answer == Answer::TimedOut { "gets no answer from DNS" } else { "does not resolve" };
        return Some(("endpoint-unresolved", why.to_owned()));
    };
    let wanted = address(scope)?;
    // An external load balancer may have several addresses; a VIP's name must not lead anywhere else.
    let is_right = match scope.spec.endpoint.vip() {
        Some(_) => found.iter().all(|ip| *ip == wanted || ip.is_ipv6()) && found.contains(&wanted),
        None => found.contains(&wanted),
    };
    (!is_right).then(|| ("endpoint-resolves-elsewhere", format!("resolves to {answer} instead of {wanted}")))
}

pub fn judge_names(scope: &Scope, name: &str, on_jump: &Answer, on_hosts: &[(Seen, Answer)]) -> Vec<Finding> {
    let record = match address(scope) {
        Some(address) => format!("add a DNS record that leads {name} to {address}"),
        None => format!("add a DNS record for {name}"),
    };
    let mut jump_fault = name_fault(scope, on_jump);
    let mut findings = Vec::new();
    for (seen, answer) in on_hosts {
        let Some((id, why)) = name_fault(scope, answer) else { continue };
        let finding = match scope.survey.hosts_file_entry().filter(|_| seen.is_new) {
            Some((_, address)) if id == "endpoint-unresolved" || scope.spec.endpoint.write_hosts_file => {
                Finding::note(id, format!("{name} {why}; /etc/hosts will lead it to {address}"))
                    .fix(super::APPLY_FIXES)
            }
            _ if address(scope).is_some() => Finding::error(id, format!("the API endpoint {name} {why}"))
                .fix(format!("{record}, or set {HOSTS_FILE_SETTING} to write it to every node's /etc/hosts"))
                .edit(Edit::set(HOSTS_FILE_SETTING, true)),
            _ => Finding::error(id, format!("the API endpoint {name} {why}")).fix(&record),
        };
        findings.push(finding.host(seen.name()));
    }
    let mut findings = scope.weigh(findings);
    // One missing record is one finding, however many resolvers lack it.
    if let Some(finding) = findings.iter_mut().find(|finding| {
        finding.severity != Severity::Note
            && jump_fault.as_ref().is_some_and(|(_, why)| finding.message.ends_with(why))
    }) {
        finding.message += ", on this machine too";
        jump_fault = None;
    }
    findings.extend(jump_fault.map(|(id, why)| {
        Finding::warning(
            id,
            format!("on this machine {name} {why}, so the kubeconfig will not work from here"),
        )
        .fix(format!("{record}, or a line to this machine's /etc/hosts"))
    }));
    findings.into_iter().map(|finding| scope.blame(finding, &[NAME_SETTING])).collect()
}

/// What to ask on a host that is to join, given what it made of the name. `None` if there is nothing
/// to reach yet, or the name's own finding already says why not.
pub fn question(scope: &Scope, seen: Seen, resolved: Option<&Answer>) -> Option<Question> {
    let layout = &scope.survey.layout;
    let host = match resolved {
        Some(answer) if name_fault(scope, answer).is_some() => scope.survey.hosts_file_entry()?.1.to_string(),
        _ => layout.endpoint_host.clone(),
    };
    let is_own_proxy = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let is_to_be_built = scope.is_first_install() && scope.spec.endpoint.mode != EndpointMode::External;
    if !seen.is_new_node() || is_own_proxy || host.is_empty() {
        None
    } else if is_to_be_built {
        scope.spec.endpoint.vip().map(Question::Route)
    } else {
        Some(Question::Tls(host, layout.endpoint_port))
    }
}

pub fn judge_ways(scope: &Scope, answers: &[(Seen, Answer)]) -> Vec<Finding> {
    let endpoint = scope.survey.layout.endpoint();
    // A load balancer that has no back end yet hangs up, or keeps the connection waiting.
    let is_idle =
        |answer: &Answer| scope.is_first_install() && matches!(answer, Answer::Garbled | Answer::Stalled);
    let is_fine = |answer: &Answer| matches!(answer, Answer::Fine | Answer::Tls(_)) || is_idle(answer);
    let others = answers.iter().filter(|(_, answer)| is_fine(answer)).count();
    let judge = |answer: &Answer| match answer {
        Answer::Tls(certificate) if scope.is_first_install() => terminates_tls(scope, certificate.as_ref()),
        Answer::Tls(certificate) => wrong_certificate(scope, certificate.as_ref()?),
        _ if is_fine(answer) => None,
        // The probe of the ports names this, as it is the echo of one of its listeners.
        Answer::Speaks(Greeting::ProxyProtocol) if scope.is_first_install() => None,
        Answer::Speaks(greeting) => Some(wrong_protocol(scope, *greeting)),
        Answer::Stalled => {
            let message = format!("TCP to the API endpoint {endpoint} connects, but TLS gets no answer");
            let fix = "check that the load balancer has a healthy back end, and that large packets pass: \
                       an MTU that is too large looks like this";
            Some(Finding::error("endpoint-unreachable", message).fix(fix))
        }
        _ => Some(unreachable(scope, answer, others)),
    };
    let found = answers.iter().filter_map(|(seen, answer)| Some(judge(answer)?.host(seen.name())));
    scope.weigh(found.map(|finding| scope.blame(finding, VIP_SETTINGS)).collect())
}

/// Before an install, only the load balancer itself can answer in TLS. An API server there is for the guards.
fn terminates_tls(scope: &Scope, certificate: Option<&Certificate>) -> Option<Finding> {
    let is_begun = scope.survey.facts.values().any(|facts| facts.kube.runs_control_plane());
    let is_api_server =
        certificate.map_or(is_begun, |it| it.names.iter().any(|name| name == "kubernetes.default"));
    if is_api_server {
        return None;
    }
    let names = certificate.map(|it| text::list(&it.names)).filter(|names| !names.is_empty());
    let whose =
        names.map(|names| format!(", with a certificate for {}", text::inert(&names))).unwrap_or_default();
    let message = format!(
        "the API endpoint {} answers TLS itself{whose}, although no cluster exists; so it does not pass TCP through",
        scope.survey.layout.endpoint()
    );
    let fix = "make the load balancer forward plain TCP (HAProxy's `mode tcp`, without `ssl`): \
               nodes log in with client certificates, which must reach the API server";
    Some(Finding::error("endpoint-terminates-tls", message).fix(fix))
}

pub fn wrong_protocol(scope: &Scope, greeting: Greeting) -> Finding {
    let (what, fix) = match greeting {
        Greeting::Http => {
            ("answers in plain HTTP", "make the load balancer forward plain TCP (HAProxy's `mode tcp`)")
        }
        Greeting::Ssh => {
            ("leads to an SSH server", "correct the endpoint's port, or the load balancer's back ends")
        }
        Greeting::ProxyProtocol => (
            "puts a PROXY protocol header before each connection, which the API server cannot read",
            "turn that off on the load balancer: HAProxy's `send-proxy`, nginx's `proxy_protocol`",
        ),
    };
    let message = format!("the API endpoint {} {what}", scope.survey.layout.endpoint());
    scope.blame(Finding::error("endpoint-wrong-protocol", message).fix(fix), VIP_SETTINGS)
}

fn unreachable(scope: &Scope, answer: &Answer, others: usize) -> Finding {
    let endpoint = scope.survey.layout.endpoint();
    let mut message = format!("the API endpoint {endpoint} cannot be reached: {answer}");
    if others > 0 {
        message += &format!("; {} can reach it", text::count(others, "other host"));
    }
    let vip_is_down =
        scope.spec.endpoint.vip().is_some_and(|vip| !scope.hosts().any(|seen| seen.facts.has_address(vip)));
    let finding = Finding::error("endpoint-unreachable", message);
    match scope.survey.live() {
        Some(live) if live.ours && vip_is_down && others == 0 => Finding { severity: Severity::Warning, ..finding }
            .fix("no control plane holds the VIP; the `endpoint` phase will try to bring it back"),
        None if scope.spec.endpoint.mode == EndpointMode::External && others == 0 => finding.fix(
            "open that port on the load balancer; if yours accepts nothing until it has a healthy back end, waive endpoint-unreachable",
        ),
        Some(_) if *answer == Answer::Garbled && scope.spec.endpoint.mode == EndpointMode::External => finding
            .fix("check that the load balancer has a healthy back end, and does not use the PROXY protocol"),
        _ => finding.fix(format!("allow TCP to {endpoint} from this host: look at its own routes and firewall, then at the network's")),
    }
}

fn wrong_certificate(scope: &Scope, certificate: &Certificate) -> Option<Finding> {
    let (endpoint, host) = (scope.survey.layout.endpoint(), &scope.survey.layout.endpoint_host);
    if certificate.is_signed_by(&scope.survey.live()?.ca_pem) == Some(false) {
        let message =
            format!("what answers at {endpoint} has a certificate that this cluster's CA did not sign");
        Some(
            Finding::error("ca-mismatch", message)
                .fix("point the endpoint at this cluster's API servers, passing TLS through untouched"),
        )
    } else if !certificate.covers(host) {
        let message = format!(
            "the certificate at {endpoint} is valid for {}, and not for {host}",
            text::list(&certificate.names)
        );
        Some(
            Finding::error("endpoint-certificate-mismatch", text::inert(&message))
                .fix("reissue the API servers' certificates with that name"),
        )
    } else {
        None
    }
}
