//! The API's endpoint: its address and name, and the settings that must agree with its mode.

use std::net::IpAddr;

use super::{Files, addresses, ranges};
use crate::finding::Finding;
use crate::spec::{EndpointMode as Mode, ServiceLb, Setting, setting};

const MODE: &Setting = setting::KEELWRIGHT_ENDPOINT_MODE;
const VIP: &Setting = setting::KUBE_VIP_ADDRESS;
const ADDRESS: &Setting = setting::LOADBALANCER_ADDRESS;
const NAME: &Setting = setting::APISERVER_LOADBALANCER_DOMAIN_NAME;

pub fn check(files: &mut Files) {
    if files.refused(MODE) {
        return;
    }
    address(files);
    name(files);
    mode(files);
    announcements(files);
}

fn address(files: &mut Files) {
    let (spec, endpoint) = (files.spec, &files.spec.endpoint);
    let from_vip = match endpoint.mode {
        Mode::Direct | Mode::Localhost => return,
        Mode::KubeVip => spec.is_set(VIP) || !spec.is_set(ADDRESS),
        Mode::Haproxy => spec.is_set(VIP) && !spec.is_set(ADDRESS),
        Mode::External => false,
    };
    let setting = if from_vip { VIP } else { ADDRESS };
    if files.refused(setting) {
        return;
    }
    let Some(address) = endpoint.address else {
        if endpoint.mode != Mode::External || (endpoint.name.is_none() && !files.refused(NAME)) {
            let what = if endpoint.mode == Mode::External {
                "the load balancer's address"
            } else {
                "a free address"
            };
            let finding = Finding::error(
                "endpoint-address-missing",
                format!("{} mode has no address", endpoint.mode.word()),
            )
            .fix(format!("set {} to {what}", files.name(setting)))
            .at([MODE, setting::KUBE_VIP_ENABLED, setting::LOADBALANCER_PORT]
                .iter()
                .find_map(|by| spec.place(by)));
            files.blame(finding, setting);
        }
        return;
    };
    if let Some(finding) = unusable(files, address) {
        return files.blame(finding, setting);
    }
    let balancer = files.text(ADDRESS).and_then(|text| text.parse::<IpAddr>().ok());
    if let Some(other) = balancer.filter(|other| endpoint.mode == Mode::KubeVip && *other != address) {
        let message = format!("{ADDRESS} is {other}, but kube-vip holds {address}");
        let finding =
            files.mend(Finding::error("settings-contradict", message), ADDRESS, address.to_string());
        files.blame(finding, ADDRESS);
    }
}

fn unusable(files: &Files, address: IpAddr) -> Option<Finding> {
    let vip = files.spec.endpoint.vip().is_some();
    let what = if vip { "the VIP" } else { "the load balancer's address" };
    let fix =
        if vip { "choose a free address in the control planes' subnet" } else { "use its real address" };
    let owner = files.spec.hosts.iter().find(|host| addresses(host).any(|own| own == address));
    if let Some(host) = owner.filter(|_| vip) {
        let message = format!("the VIP {address} is the address of {}", host.name);
        return Some(Finding::error("vip-is-host", message).host(&host.name).fix(fix));
    }
    // A load balancer on every node's loopback address is a layout that people run.
    if ranges::is_reserved(address) && (vip || !address.is_loopback()) {
        return Some(
            Finding::error("address-unusable", format!("{what} {address} is a reserved address")).fix(fix),
        );
    }
    let range = ranges::cluster_range(files, address, address)?;
    Some(Finding::error("range-overlap", format!("{what} {address} lies in {range}")).fix(fix))
}

fn name(files: &mut Files) {
    let (spec, endpoint) = (files.spec, &files.spec.endpoint);
    let Some(name) = &endpoint.name else { return };
    let namesake = spec.hosts.iter().find(|host| host.name == *name || host.access.address == *name);
    if let Some(host) = namesake.filter(|_| endpoint.vip().is_some()) {
        let message = format!("the VIP's name {name} is the name of the host {}", host.name);
        let finding = Finding::error("endpoint-name-is-host", message).host(&host.name);
        files.blame(finding.fix("give the VIP a name of its own, or none"), NAME);
    } else if endpoint.write_hosts_file && endpoint.address.is_none() && endpoint.mode == Mode::External {
        let message = format!("{name} is to be written to /etc/hosts, but has no address");
        let finding = Finding::error("endpoint-address-missing", message).fix(format!("set {ADDRESS}"));
        files.blame(finding.at(spec.place(setting::KEELWRIGHT_WRITE_HOSTS_FILE)), ADDRESS);
    } else if name == "lb-apiserver.kubernetes.local" && !spec.is_set(setting::KEELWRIGHT_WRITE_HOSTS_FILE) {
        let message = format!("{name} is Kubespray's old default name, which only /etc/hosts resolves");
        let finding = files.mend(
            Finding::warning("endpoint-name-local", message),
            setting::KEELWRIGHT_WRITE_HOSTS_FILE,
            true,
        );
        files.blame(finding, NAME);
    }
}

fn mode(files: &mut Files) {
    let (spec, mode) = (files.spec, files.spec.endpoint.mode);
    let planes = spec.control_planes().count();
    // With a name, the operator's DNS can spread the API or move it.
    if mode == Mode::Direct && planes > 1 && spec.endpoint.name.is_none() {
        let message =
            format!("all {planes} control planes are reached through one, so the API fails with it");
        let finding = files.mend(Finding::warning("endpoint-single-point", message), MODE, "localhost");
        files.blame(finding.at(spec.place(setting::LOADBALANCER_APISERVER_LOCALHOST)), MODE);
    }
    let switches = [setting::KUBE_VIP_ENABLED, setting::KUBE_VIP_CONTROLPLANE_ENABLED];
    let on = switches.map(|switch| files.text(switch).as_deref() == Some("true"));
    if spec.is_set(MODE) {
        if mode != Mode::KubeVip && on == [true, true] {
            let message = format!("{MODE} is {}, but kube_vip_controlplane_enabled is on", mode.word());
            files.blame(files.mend(Finding::error("settings-contradict", message), switches[1], false), MODE);
        }
    } else if mode != Mode::KubeVip && files.text(VIP).is_some() && on != [false, false] {
        let off = switches[usize::from(on[0])];
        // kube-vip may be there for Services alone, or switched off on purpose.
        if !spec.endpoint.kube_vip.services && files.text(off).is_none() {
            let message = format!("{VIP} is set, but {off} is not on, so nothing holds the VIP");
            files.blame(files.mend(Finding::warning("vip-unused", message), off, true), VIP);
        }
    }
}

fn announcements(files: &mut Files) {
    let (spec, kube_vip) = (files.spec, &files.spec.endpoint.kube_vip);
    const PEER: &Setting = setting::KUBE_VIP_BGP_PEERADDRESS;
    if kube_vip.bgp.as_ref().is_some_and(|bgp| bgp.peers.is_empty())
        && !files.refused(PEER)
        && !files.refused(setting::KUBE_VIP_BGPPEERS)
    {
        let finding = Finding::error("bgp-peer-missing", "kube-vip is to announce over BGP, but has no peer");
        let finding = finding.fix(format!("set {PEER} to the router's address"));
        files.blame(finding.at(spec.place(setting::KUBE_VIP_BGP_ENABLED)), PEER);
    }
    if kube_vip.services && matches!(spec.service_lb, ServiceLb::MetalLb(_)) {
        const SERVICES: &Setting = setting::KUBE_VIP_SERVICES_ENABLED;
        let message = "kube-vip and MetalLB would both announce the addresses of Services";
        files.blame(files.mend(Finding::error("settings-contradict", message), SERVICES, false), SERVICES);
    }
    let proxy = &spec.kube_proxy;
    if proxy.enabled && proxy.mode == "ipvs" && !proxy.strict_arp && spec.announces_with_arp() {
        const STRICT: &Setting = setting::KUBE_PROXY_STRICT_ARP;
        let message =
            "in ipvs mode without strict ARP, every node answers for addresses that one should announce";
        files.blame(files.mend(Finding::error("strict-arp-needed", message), STRICT, true), STRICT);
    }
}
