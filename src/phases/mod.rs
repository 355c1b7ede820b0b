//! One module a phase. Planning is pure: it compares the survey with the spec, and only the
//! steps that it returns touch a host.

pub mod addons;
pub mod adopt;
pub mod backup;
pub mod bootstrap;
pub mod cleanup;
pub mod endpoint;
pub mod etcd;
mod etcd_directory;
pub mod foreign;
pub mod images;
pub mod join;
pub mod prepare;
pub mod reboot;
pub mod reconfigure;
pub mod releases;
pub mod remove;
pub mod renew;
pub mod restore;
pub mod security;
pub mod snapshots;
pub mod token;
pub mod upgrade;
pub mod verify;
pub mod wipe;

pub const PREFLIGHT: &str = "preflight";
pub const PREPARE: &str = "prepare";
pub const ETCD: &str = "etcd";
pub const ENDPOINT: &str = "endpoint";
pub const BOOTSTRAP: &str = "bootstrap";
pub const TOKEN: &str = "token";
pub const JOIN: &str = "join";
pub const ADDONS: &str = "addons";
pub const VERIFY: &str = "verify";

pub const ORDER: [&str; 9] = [PREFLIGHT, PREPARE, ETCD, ENDPOINT, BOOTSTRAP, TOKEN, JOIN, ADDONS, VERIFY];

/// The steps that other modules wait for.
pub mod step {
    /// Clears away half an init or join.
    pub const CLEANUP: &str = "cleanup";
    pub const PACKAGES: &str = "packages";
    pub const SYSTEM: &str = "system";
    /// On a cluster that we did not build: its certificate folder.
    pub const LAYOUT: &str = "layout";
    /// There too: its peers' sysctls and host names.
    pub const PEERS_SYSTEM: &str = "peers-system";
    pub const FIREWALL: &str = "firewall";
    /// The programs that pulling images takes.
    pub const BINARIES: &str = "binaries";
    /// The other programs, which can arrive meanwhile.
    pub const NODE_BINARIES: &str = "node-binaries";
    pub const RUNTIME: &str = "runtime";
    pub const IMAGES: &str = "images";
    /// The ends of `prepare`: after them, kubeadm can run.
    pub const PREPARED: &[&str] = &[IMAGES, NODE_BINARIES, PACKAGES, SYSTEM, FIREWALL];
    /// On a control plane: its client certificate for etcd as a service is in place.
    pub const ETCD_CLIENT: &str = "etcd-client";
    /// On an etcd host: its member is a healthy voter.
    pub const ETCD_MEMBER: &str = "etcd-member";
    pub const HOSTS_FILE: &str = "hosts-file";
    /// What a host needs of the endpoint before kubeadm runs there.
    pub const ENDPOINT: &str = "endpoint";
    /// kube-vip's manifest for `kubeadm init`.
    pub const KUBE_VIP: &str = "kube-vip";
    pub const INIT: &str = "init";
    /// After init, and before anything relies on the endpoint: kube-vip's change of kubeconfig.
    pub const HAND_OVER: &str = "hand-over";
    pub const TOKEN: &str = "token";
    pub const JOIN: &str = "join";
    /// What a control plane gets of the endpoint once it has joined.
    pub const ENDPOINT_AFTER_JOIN: &str = "endpoint-after-join";
    pub const LABELS: &str = "labels";
    /// A rolling change to a member.
    pub const RECONFIGURE: &str = "reconfigure";
    pub const POD_NETWORK: &str = "pod-network";
    /// On a node that joins: the add-on's own pod runs there.
    pub const NETWORK_POD: &str = "pod-network-pod";
    pub const SERVICE_LB_POD: &str = "service-lb-pod";
    pub const NODE_LOCAL_DNS: &str = "node-local-dns";
    pub const NODE_LOCAL_DNS_POD: &str = "node-local-dns-pod";
    /// The control planes know which certificates to approve for kubelets.
    pub const KUBELET_REQUESTS: &str = "kubelet-requests";
    /// The default node selector does not hold for `kube-system`.
    pub const PLACEMENT: &str = "placement";
    pub const DNS: &str = "dns";
    pub const SERVICE_LB: &str = "service-lb";
    pub const NODE_READY: &str = "node";
    /// DNS and a Service work from a pod on this host.
    pub const NETWORK: &str = "network";
}
