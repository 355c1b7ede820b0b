//! What an add-on needs of each node, and what it leaves there.

/// The matches and targets that both kube-proxy's and the pod networks' iptables rules use.
pub const IPTABLES: [&str; 5] = ["xt_conntrack", "xt_comment", "xt_addrtype", "xt_mark", "xt_nat"];
pub const IPSETS: [&str; 2] = ["ip_set", "xt_set"];

#[derive(Default)]
pub struct OnHosts {
    pub ports: Vec<Port>,
    /// IP protocols without ports, by number and name.
    pub protocols: Vec<(u8, &'static str)>,
    /// Kernel modules, which the kernel loads on first use.
    pub modules: Vec<&'static str>,
    /// The oldest kernel that upstream supports.
    pub oldest_kernel: Option<(u64, u64)>,
    /// Its file in `/etc/cni/net.d`.
    pub cni_config: Option<&'static str>,
    /// Where it keeps what has to outlast a reboot.
    pub directories: Vec<String>,
    /// The largest packet that it sends to another node, where that is set.
    pub largest_packet: Option<u32>,
    /// Its CNI plugin, which containerd starts, calls the API.
    pub plugin_calls_api: bool,
    /// A node's pods get addresses only from that node's share of the pod CIDR.
    pub keeps_to_node_range: bool,
    pub leftovers: Leftovers,
}

#[derive(Clone, Copy)]
pub struct Port {
    pub is_udp: bool,
    pub number: u16,
    /// For people.
    pub purpose: &'static str,
    /// As `ss` shows it; empty for a socket of the kernel's.
    pub process: &'static str,
    pub is_between_nodes: bool,
}

impl Port {
    pub const fn tunnel(number: u16) -> Self {
        Self { is_udp: true, number, purpose: "the pod network", process: "", is_between_nodes: true }
    }

    pub const fn tcp(number: u16, purpose: &'static str, process: &'static str) -> Self {
        Self { is_udp: false, number, purpose, process, is_between_nodes: true }
    }

    pub const fn on_node_only(self) -> Self {
        Self { is_between_nodes: false, ..self }
    }
}

/// What `reset` and `remove` take away.
#[derive(Default)]
pub struct Leftovers {
    pub devices: &'static [&'static str],
    pub files: &'static [&'static str],
    /// Emptied, once nothing is mounted below them.
    pub directories: &'static [&'static str],
    /// Regular expressions for lines of `iptables-save`.
    pub rules: &'static [&'static str],
    /// What stays, for the operator to be told: a path, and why.
    pub kept: Option<(String, &'static str)>,
}
