//! Two things that would listen on one port of one host.

use super::{Files, addresses};
use crate::finding::Finding;
use crate::spec::EndpointMode as Mode;
use crate::spec::{Setting, setting};

const API: &Setting = setting::KUBE_APISERVER_PORT;
const FRONT: &Setting = setting::LOADBALANCER_PORT;
const NODE_PORTS: &Setting = setting::KUBE_APISERVER_NODE_PORT_RANGE;

const TAKEN: [(u16, &str); 9] = [
    (2379, "etcd"),
    (2380, "etcd"),
    (2381, "etcd"),
    (10248, "the kubelet"),
    (10249, "kube-proxy"),
    (10250, "the kubelet"),
    (10256, "kube-proxy"),
    (10257, "the controller manager"),
    (10259, "the scheduler"),
];

pub fn check(files: &mut Files) {
    let (spec, endpoint) = (files.spec, &files.spec.endpoint);
    let api = spec.control_plane.api_port;
    let node_ports = node_ports(files);
    let owner = |port: u16| {
        let ssh = spec.control_planes().any(|host| host.access.port.unwrap_or(22) == port);
        let fixed = TAKEN.iter().find(|(taken, _)| *taken == port).map(|(_, owner)| *owner);
        let node_port = node_ports.is_some_and(|(first, last)| (first..=last).contains(&port));
        fixed.or(ssh.then_some("sshd")).or(node_port.then_some("NodePort Services"))
    };
    let clash = |what: &str, port, owner: &str| {
        Finding::error("port-clash", format!("{what} and {owner} would both use port {port}"))
    };
    if let Some(owner) = owner(api) {
        return files.blame(files.mend(clash("the API server", api, owner), API, 6443), API);
    }
    let port = endpoint.port;
    let beside = |host| endpoint.address.is_some_and(|at| addresses(host).any(|own| own == at));
    let front = match endpoint.mode {
        Mode::Haproxy => Some(("HAProxy", FRONT, if api == 8443 { 8444 } else { 8443 })),
        Mode::Localhost => Some(("the proxy on each node", setting::LOADBALANCER_APISERVER_PORT, 6445)),
        _ => None,
    };
    if let Some((what, setting, free)) = front {
        if let Some(owner) = owner(port).or((port == api).then_some("the API server")) {
            files.blame(files.mend(clash(what, port, owner), setting, free), setting);
        }
    } else if endpoint.mode == Mode::KubeVip && port != api && endpoint.kube_vip.balance.is_none() {
        let message = format!(
            "the endpoint has port {port}, but kube-vip only moves the address, and the API is on {api}"
        );
        files.blame(files.mend(Finding::error("endpoint-port-mismatch", message), FRONT, api), FRONT);
    } else if endpoint.mode == Mode::External
        && port == api
        && spec.control_planes().count() > 1
        && let Some(host) = spec.control_planes().find(|host| beside(host))
    {
        let message =
            format!("the load balancer's address and port are those of the API server on {}", host.name);
        let finding = Finding::warning("endpoint-single-point", message).host(&host.name);
        files.blame(finding.fix("give the load balancer another port, or an address of its own"), FRONT);
    }
}

fn node_ports(files: &mut Files) -> Option<(u16, u16)> {
    let Some(text) = files.spec.control_plane.apiserver_args.get("service-node-port-range") else {
        return Some((30000, 32767));
    };
    let setting =
        if files.spec.is_set(NODE_PORTS) { NODE_PORTS } else { setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS };
    let ends = text.split_once('-').and_then(|(first, last)| first.parse().ok().zip(last.parse().ok()));
    let finding = match ends {
        // Someone who opens the range this wide keeps Services off the system's ports by hand.
        Some((first, last)) if first <= last => return (first > 10259).then_some((first, last)),
        Some((first, last)) => {
            let mut finding =
                Finding::error("range-reversed", format!("the NodePort range {text} ends before it begins"));
            finding.edits.extend(files.replace(setting, text, &format!("{last}-{first}")));
            finding.fix(format!("write {last}-{first}"))
        }
        None => Finding::error("value-invalid", format!("the NodePort range {text:?} is not two ports"))
            .fix("write it as 30000-32767"),
    };
    files.blame(finding, setting);
    None
}
