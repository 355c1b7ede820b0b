//! kube-vip's static pod on a control plane.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, EnvVarSource, HostAlias, HostPathVolumeSource, ObjectFieldSelector, Pod,
    PodSpec, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use semver::Version;

use crate::spec::{Bgp, EndpointMode, ServiceLb, Spec};

pub const PATH: &str = "/etc/kubernetes/manifests/kube-vip.yaml";

const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";
const CLUSTER_CA: &str = "/etc/kubernetes/pki/ca.crt";

/// The kubeconfig with which kube-vip takes its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credentials {
    /// For `kubeadm init` only: `admin.conf` has no rights until init grants them, through the VIP.
    SuperAdmin,
    Admin,
}

/// What differs from one control plane to the next.
pub struct Placement {
    /// The interface on the VIP's subnet.
    pub interface: String,
    pub address: IpAddr,
}

pub fn holds_api(spec: &Spec) -> bool {
    spec.endpoint.mode == EndpointMode::KubeVip
}

pub fn announces_services(spec: &Spec) -> bool {
    spec.endpoint.kube_vip.services || matches!(spec.service_lb, ServiceLb::KubeVip(_))
}

pub fn is_wanted(spec: &Spec) -> bool {
    holds_api(spec) || announces_services(spec)
}

fn masquerades(spec: &Spec) -> bool {
    holds_api(spec) && spec.endpoint.kube_vip.balance.as_deref() == Some("masquerade")
}

/// With BGP every control plane announces the VIP, if kube-vip can withdraw an unhealthy one's route.
pub fn every_control_plane_holds_vip(spec: &Spec) -> bool {
    let kube_vip = &spec.endpoint.kube_vip;
    holds_api(spec) && kube_vip.bgp.is_some() && kube_vip.version >= Version::new(1, 2, 0)
}

pub fn image(spec: &Spec) -> String {
    let kube_vip = &spec.endpoint.kube_vip;
    let name = if masquerades(spec) { "kube-vip-iptables" } else { "kube-vip" };
    let upstream = || format!("{}/kube-vip/{name}", spec.supply.github_image_repo);
    format!("{}:v{}", kube_vip.image_repo.clone().unwrap_or_else(upstream), kube_vip.version)
}

#[derive(Default)]
struct Environment(Vec<EnvVar>);

impl Environment {
    fn set(&mut self, name: &str, value: impl ToString) {
        // kubelet would otherwise expand `$(NAME)` and `$$` in a password.
        let value = value.to_string().replace('$', "$$");
        self.0.push(EnvVar { name: name.to_owned(), value: Some(value), value_from: None });
    }
}

fn environment(spec: &Spec, placement: &Placement) -> Vec<EnvVar> {
    let kube_vip = &spec.endpoint.kube_vip;
    let local_api = format!("https://kubernetes:{}", spec.control_plane.api_port);
    let node_name = ObjectFieldSelector { field_path: "spec.nodeName".to_owned(), api_version: None };
    let mut env = Environment(vec![EnvVar {
        name: "vip_nodename".to_owned(),
        value: None,
        value_from: Some(EnvVarSource { field_ref: Some(node_name), ..EnvVarSource::default() }),
    }]);
    env.set("vip_interface", if kube_vip.bgp.is_some() { "lo" } else { &placement.interface });
    let mask = if spec.endpoint.address.unwrap_or(placement.address).is_ipv4() { 32 } else { 128 };
    env.set(if kube_vip.version < Version::new(0, 9, 0) { "vip_cidr" } else { "vip_subnet" }, mask);
    env.set("port", spec.control_plane.api_port);
    env.set("cp_namespace", "kube-system");
    env.set("vip_arp", kube_vip.bgp.is_none());
    if let Some(bgp) = &kube_vip.bgp {
        set_bgp(&mut env, bgp, placement);
    }
    if every_control_plane_holds_vip(spec) {
        env.set("control_plane_health_check_address", format!("{local_api}/readyz"));
        env.set("control_plane_health_check_ca_path", CLUSTER_CA);
    } else {
        env.set("vip_leaderelection", true);
        env.set("vip_leasename", "plndr-cp-lock");
        // Long enough to sit out an etcd election, which the older default of 5, 3 and 1 is not.
        env.set("vip_leaseduration", 10);
        env.set("vip_renewdeadline", 7);
        env.set("vip_retryperiod", 1);
    }
    match spec.endpoint.address.filter(|_| holds_api(spec)) {
        Some(vip) => {
            env.set("cp_enable", true);
            env.set("address", vip);
            if let Some(method) = &kube_vip.balance {
                env.set("lb_enable", true);
                env.set("lb_port", spec.endpoint.port);
                env.set("lb_fwdmethod", method);
            }
        }
        // The kubeconfig names the endpoint, whose name or proxy may be out of the pod's reach.
        None => env.set("kubernetes_addr", local_api),
    }
    if announces_services(spec) {
        env.set("svc_enable", true);
        env.set("svc_leasename", "plndr-svcs-lock");
        if let Some(interface) = &kube_vip.services_interface {
            env.set("vip_servicesinterface", interface);
        }
    }
    for (name, value) in &kube_vip.environment {
        env.0.retain(|variable| variable.name != *name);
        env.set(name, value);
    }
    env.0
}

fn set_bgp(env: &mut Environment, bgp: &Bgp, placement: &Placement) {
    env.set("bgp_enable", true);
    env.set("bgp_as", bgp.local_as);
    match placement.address {
        IpAddr::V4(address) => env.set("bgp_routerid", address),
        IpAddr::V6(_) => env.set("bgp_routerinterface", &placement.interface),
    }
    let peers = bgp.peers.iter().map(|peer| {
        let address =
            if peer.address.is_ipv6() { format!("[{}]", peer.address) } else { peer.address.to_string() };
        let password = peer.password.as_ref().map(|password| password.expose()).unwrap_or_default();
        format!("{address}:{}:{password}:{}", peer.asn, peer.multihop)
    });
    env.set("bgp_peers", peers.collect::<Vec<_>>().join(","));
}

/// Typed as a file, or kubelet would put a folder in the place of one that kubeadm has yet to write.
fn host_file(name: &str, on_host: &str, in_pod: &str) -> (Volume, VolumeMount) {
    let source = HostPathVolumeSource { path: on_host.to_owned(), type_: Some("File".to_owned()) };
    (
        Volume { name: name.to_owned(), host_path: Some(source), ..Volume::default() },
        VolumeMount {
            name: name.to_owned(),
            mount_path: in_pod.to_owned(),
            read_only: Some(true),
            ..VolumeMount::default()
        },
    )
}

/// Holds the BGP passwords, if there are any.
pub fn pod(spec: &Spec, placement: &Placement, credentials: Credentials) -> Pod {
    let kubeconfig = match credentials {
        Credentials::SuperAdmin => "/etc/kubernetes/super-admin.conf",
        Credentials::Admin => ADMIN_CONF,
    };
    let ca = every_control_plane_holds_vip(spec).then(|| host_file("ca", CLUSTER_CA, CLUSTER_CA));
    let (volumes, mounts) = [host_file("kubeconfig", kubeconfig, ADMIN_CONF)].into_iter().chain(ca).unzip();
    let words = |words: &[&str]| Some(words.iter().map(|&word| word.to_owned()).collect());
    let container = Container {
        name: "kube-vip".to_owned(),
        image: Some(image(spec)),
        image_pull_policy: Some("IfNotPresent".to_owned()),
        args: words(&["manager"]),
        env: Some(environment(spec, placement)),
        security_context: Some(SecurityContext {
            capabilities: Some(Capabilities { add: words(&["NET_ADMIN", "NET_RAW"]), drop: words(&["ALL"]) }),
            privileged: masquerades(spec).then_some(true),
            ..SecurityContext::default()
        }),
        volume_mounts: Some(mounts),
        ..Container::default()
    };
    Pod {
        metadata: ObjectMeta {
            name: Some("kube-vip".to_owned()),
            namespace: Some("kube-system".to_owned()),
            labels: Some([("k8s-app".to_owned(), "kube-vip".to_owned())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(PodSpec {
            containers: vec![container],
            host_network: Some(true),
            host_aliases: Some(vec![HostAlias {
                ip: "127.0.0.1".to_owned(),
                hostnames: words(&["kubernetes"]),
            }]),
            priority_class_name: Some("system-node-critical".to_owned()),
            volumes: Some(volumes),
            ..PodSpec::default()
        }),
        status: None,
    }
}

#[cfg(test)]
#[path = "kube_vip_tests.rs"]
mod tests;
