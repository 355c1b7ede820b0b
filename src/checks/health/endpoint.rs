//! The way to the API: the load balancers on the hosts, the VIP's holder, and the endpoint from each node.

use std::net::IpAddr;

use super::kubelet::unit_fault;
use super::{Part, Symptom};
use crate::facts::health::{Attempt, COMPONENTS, Examination, HostHealth, Path, Source};
use crate::facts::probe::Answer;
use crate::finding::Finding;

/// The services and static pods that may stand in front of the API.
const BALANCERS: [&str; 3] = ["keelwright-haproxy", "haproxy", "nginx-proxy"];
const VIP_KEEPERS: [&str; 3] = ["keelwright-keepalived", "keepalived", "kube-vip"];

pub fn check(exam: &Examination) -> Vec<Symptom> {
    let mut found = Vec::new();
    for (host, health) in exam.hosts() {
        // Where Keelwright runs its own, the package's units are not the cluster's.
        let has_ours = health.units.contains_key(BALANCERS[0]);
        let is_used = |name: &&str| {
            name.starts_with("keelwright-")
                || (!has_ours
                    && health.is_control_plane()
                    && health.units.get(*name).is_some_and(|unit| unit.enabled))
        };
        for name in BALANCERS.into_iter().chain(VIP_KEEPERS).filter(is_used) {
            found.extend(
                unit_fault(host, health, name, "balancer-down")
                    .map(|symptom| symptom.breaks([Part::component(host, name)])),
            );
        }
    }
    let calls: Vec<(&Attempt, &str, u16)> = exam
        .attempts
        .iter()
        .filter_map(|attempt| match &attempt.path {
            Path::Endpoint(host, port) => Some((attempt, host.as_str(), *port)),
            _ => None,
        })
        .collect();
    // keepalived may hold addresses for other things than the API.
    let may_be = |vip: &IpAddr, host: &str| {
        host.parse().map_or(host != "localhost", |address: IpAddr| address == *vip)
    };
    let vip = exam.vip().filter(|vip| calls.iter().any(|(_, host, _)| may_be(vip, host)));
    found.extend(vip.and_then(|vip| holder(exam, vip)));
    for &(attempt, host, port) in &calls {
        let works_elsewhere = calls.iter().any(|(other, at, on)| (*at, *on) == (host, port) && other.works());
        let Some(Ok(health)) = exam.member(&attempt.from).map(|member| &member.health) else { continue };
        found.extend(of_attempt(exam, attempt, health, (host, port), works_elsewhere));
    }
    found
}

fn holders(exam: &Examination, vip: IpAddr) -> Vec<&str> {
    exam.hosts().filter(|(_, health)| health.has_address(vip)).map(|(host, _)| host).collect()
}

fn holder(exam: &Examination, vip: IpAddr) -> Option<Symptom> {
    let holders = holders(exam, vip);
    let planes = || exam.hosts().filter(|(_, health)| health.is_control_plane());
    let by_bgp = planes().any(|(_, health)| {
        health.manifest("kube-vip").is_some_and(|pod| pod.variable("vip_arp") != Some("true"))
    });
    let answers = exam.attempts.iter().any(|attempt| {
        matches!(&attempt.path, Path::Endpoint(host, _) if *host == vip.to_string()) && attempt.works()
    });
    let is_unseen =
        exam.members.iter().any(|member| member.health.is_err() && member.host.roles.control_plane)
            && answers;
    if holders.len() > 1 && !by_bgp {
        let finding = Finding::error("vip-split", format!("more than one host holds the VIP {vip}, so connections to the API break at random"))
            .fix("with keepalived, allow VRRP (IP protocol 112) between the control planes; delete the address where it was added by hand or left behind");
        let symptom = Symptom::from(finding.hosts(holders.iter().copied()))
            .needs(holders.iter().map(|host| Part::Machine((*host).into())));
        return Some(holders.iter().fold(symptom.breaks([Part::Vip]), |symptom, host| {
            symptom.context(host, Source::Firewall("vrrp|\\b112\\b".to_owned()))
        }));
    }
    if !holders.is_empty() || is_unseen {
        return None;
    }
    let finding = Finding::error("vip-unheld", format!("no control plane holds the VIP {vip}"))
        .fix("fix what the log of keepalived or kube-vip says, and restart it");
    let keepers = planes().flat_map(|(host, _)| {
        VIP_KEEPERS.into_iter().chain(BALANCERS).map(move |name| Part::component(host, name))
    });
    let mut symptom =
        Symptom::from(finding.hosts(planes().map(|(host, _)| host))).needs(keepers).breaks([Part::Vip]);
    for (host, health) in planes() {
        symptom = match health
            .units
            .keys()
            .rfind(|name| name.ends_with("keepalived"))
            .filter(|_| health.manifest("kube-vip").is_none())
        {
            Some(unit) => symptom.log(host, Source::recent(unit, "")),
            // kube-vip holds it only with a lease.
            None => symptom
                .needs([Part::Api])
                .log(host, super::control_plane::pod_log(exam, host, health, "kube-vip")),
        };
    }
    Some(symptom)
}

fn of_attempt(
    exam: &Examination,
    attempt: &Attempt,
    health: &HostHealth,
    (host, port): (&str, u16),
    works_elsewhere: bool,
) -> Option<Symptom> {
    let (from, endpoint) = (attempt.from.as_str(), format!("{host}:{port}"));
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let ca =
        health.kubelet_kubeconfig().and_then(|kubeconfig| kubeconfig.ca_pem.as_deref()).unwrap_or_default();
    let finding = match &attempt.answer {
        Answer::Tls(Some(certificate)) if certificate.is_signed_by(ca) == Some(false) => {
            Finding::error("ca-mismatch", format!("what answers at the API endpoint {endpoint} has a certificate from another CA"))
                .fix("the address belongs to another machine or cluster, or to a load balancer that ends TLS; make it pass TCP to this cluster's API servers")
        }
        Answer::Tls(Some(certificate)) if !certificate.covers(host) => {
            Finding::error("endpoint-certificate-mismatch", format!("the API server's certificate lacks {host}, by which it is called"))
                .fix("add it to certSANs, and issue apiserver.crt again with `kubeadm init phase certs apiserver`")
        }
        Answer::Tls(_) => return None,
        Answer::NoSuchName => Finding::error("endpoint-unresolved", format!("the API endpoint's name {host} does not resolve")).fix("restore its DNS record, or its line in /etc/hosts"),
        Answer::Stalled if works_elsewhere && !is_local => {
            Finding::error("mtu-mismatch", format!("TCP to the API endpoint {endpoint} connects and TLS stalls, as when large packets are lost"))
                .fix("give this host and the network on the way one MTU")
        }
        answer => Finding::error("endpoint-unreachable", format!("the API endpoint {endpoint} cannot be reached: {answer}")).fix(match works_elsewhere {
            true => format!("other hosts reach it, so allow TCP to {endpoint} from this one, and look at its routes"),
            false => "fix the load balancer at that address, or the firewall in front of it".to_owned(),
        }),
    };
    let mut needs = vec![Part::Machine(from.into())];
    let vip_holders = exam
        .vip()
        .filter(|vip| host.parse().map_or(true, |address: IpAddr| address == *vip))
        .map(|vip| holders(exam, vip));
    let named =
        exam.members.iter().filter(|member| member.is_called(host)).map(|member| member.host.name.as_str());
    let servers: Vec<&str> =
        if is_local { vec![from] } else { named.chain(vip_holders.into_iter().flatten()).collect() };
    if attempt.answer != Answer::NoSuchName && !attempt.works() {
        needs.push(Part::Port(from.into(), port));
        for server in &servers {
            needs.extend([Part::Machine((*server).into()), Part::Port((*server).into(), port)]);
            needs.extend(BALANCERS.map(|name| Part::component(server, name)));
            let is_own_port = exam
                .member(server)
                .and_then(|member| member.health.as_ref().ok())
                .is_some_and(|theirs| theirs.is_control_plane() && theirs.api_port() == port);
            needs.extend(is_own_port.then(|| Part::component(server, COMPONENTS[0])));
        }
        needs.extend(
            [Part::Vip, Part::Api]
                .into_iter()
                .filter(|part| !works_elsewhere || (is_local && *part == Part::Api)),
        );
    }
    let is_kubelets = health.kubelet_kubeconfig().and_then(|kubeconfig| kubeconfig.server.as_ref())
        == Some(&(host.to_owned(), port));
    let symptom =
        Symptom::on(from, finding).needs(needs).breaks(is_kubelets.then(|| Part::Endpoint(from.into())));
    let rules = || Source::Firewall(format!("\\b({port}|{})\\b", regex::escape(host)));
    Some(match (attempt.works(), works_elsewhere, servers.first()) {
        (true, ..) => symptom,
        (_, false, Some(server)) => symptom.context(server, rules()),
        _ => symptom.context(from, rules()),
    })
}
