//! Settings of one host, and of the way to it.

use super::Step::{Access, Hosts};
use super::{Fixed, Setting, install, live, next_run, rolling};
use crate::spec::Kind::{self, *};

section!(
    HOSTS = [
        ANSIBLE_HOST = next_run("ansible_host", Word, "The address or name that SSH connects to.")
            .old(&["ansible_ssh_host"])
            .derived("the inventory name")
            .per_host()
            .form(Hosts, "SSH address"),
        IP = install(
            "ip",
            Address,
            Fixed::OnHosts,
            "The address that Kubernetes and etcd listen on. It must be on the host."
        )
        .derived("found on the host")
        .per_host()
        .form(Hosts, "Node address"),
        ACCESS_IP = rolling(
            "access_ip",
            Address,
            "The address that other hosts use, if not `ip`. Fixed for external etcd."
        )
        .fixed(Fixed::OnHosts)
        .derived("`ip`")
        .per_host()
        .form(Hosts, "Peer address"),
        NODE_LABELS = live(
            "node_labels",
            Map,
            "Labels of the node. viya's map from a name pattern to a list is read too."
        )
        .per_host()
        .form(Hosts, "Labels"),
        NODE_TAINTS = live(
            "node_taints",
            Data,
            "A list of `key=value:Effect`, or viya's map from a name pattern to one."
        )
        .per_host()
        .form(Hosts, "Taints"),
        KUBE_OVERRIDE_HOSTNAME =
            install("kube_override_hostname", Word, Fixed::OnHosts, "The node's name in Kubernetes.")
                .derived("the inventory name; the host's own for an address or in viya's files")
                .per_host(),
        OVERRIDE_SYSTEM_HOSTNAME = install(
            "override_system_hostname",
            Bool,
            Fixed::OnHosts,
            "Off names the node after the host's own name."
        )
        .or("true")
        .per_host(),
        ETCD_MEMBER_NAME =
            install("etcd_member_name", Word, Fixed::OnHosts, "The member's name, where etcd is a service.")
                .per_host(),
    ]
);

section!(
    ACCESS = [
        ANSIBLE_USER = next_run("ansible_user", Word, "The SSH login. Any login but root needs sudo.")
            .old(&["ansible_ssh_user"])
            .derived("`-u`, else ssh's own")
            .per_host()
            .form(Access, "User"),
        ANSIBLE_PORT = next_run("ansible_port", Kind::PORT, "The SSH port.")
            .old(&["ansible_ssh_port"])
            .derived("ssh's own")
            .per_host()
            .form(Access, "Port"),
        ANSIBLE_SSH_PRIVATE_KEY_FILE =
            next_run("ansible_ssh_private_key_file", LocalFile, "The SSH private key.")
                .old(&["ansible_private_key_file"])
                .derived("`--private-key`, else ssh's own")
                .per_host()
                .form(Access, "Private key"),
        ANSIBLE_PASSWORD = next_run(
            "ansible_password",
            Text,
            "The SSH password. Keep it in a vault, or be asked with `-k`."
        )
        .old(&["ansible_ssh_password", "ansible_ssh_pass"])
        .per_host()
        .secret(),
        ANSIBLE_BECOME_PASSWORD = next_run(
            "ansible_become_password",
            Text,
            "The sudo password. Keep it in a vault, or be asked with `-K`."
        )
        .old(&["ansible_sudo_pass", "ansible_become_pass"])
        .per_host()
        .secret(),
        ANSIBLE_SSH_COMMON_ARGS =
            next_run("ansible_ssh_common_args", Text, "Further options for ssh, such as `-J user@bastion`.")
                .per_host()
                .form(Access, "SSH options"),
        ANSIBLE_SSH_EXTRA_ARGS =
            next_run("ansible_ssh_extra_args", Text, "Options for ssh that follow the common ones.")
                .per_host(),
        ANSIBLE_TIMEOUT =
            next_run("ansible_timeout", Number(0, 86_400), "Seconds allowed for SSH to connect.")
                .old(&["ansible_ssh_timeout"])
                .derived("ssh's `ConnectTimeout`, else 10 times `keelwright_timeout_scale`")
                .per_host(),
        ANSIBLE_CONNECTION = next_run(
            "ansible_connection",
            Choice(&["ssh", "local"]),
            "How the host is reached. `local` is the machine that Keelwright runs on."
        )
        .also(&["smart", "paramiko", "paramiko_ssh", "ansible.builtin.ssh", "ansible.builtin.local"])
        .or("ssh")
        .per_host(),
        ANSIBLE_BECOME_METHOD = next_run(
            "ansible_become_method",
            Choice(&["sudo"]),
            "How to become root. Only sudo is supported."
        )
        .also(&["ansible.builtin.sudo"])
        .or("sudo")
        .per_host(),
        KEELWRIGHT_FIREWALL = live(
            "keelwright_firewall",
            Choice(&["leave", "configure", "disable"]),
            "What to do about an active firewalld or ufw: leave it, open the cluster's ports, or turn it \
             off.",
        )
        .explained(&[
            ("leave", "An active firewalld or ufw is left alone. Ports that it blocks are reported."),
            ("configure", "An active firewalld or ufw gets rules for the cluster's ports."),
            ("disable", "An active firewalld or ufw is turned off."),
        ])
        .or("leave")
        .form(Access, "Firewall"),
    ]
);

section!(
    SYSTEM = [
        ADDITIONAL_SYSCTL =
            live("additional_sysctl", Data, "Kernel settings of a node: a list of `name` and `value`.")
                .was_unsupported()
                .per_host(),
        NTP_ENABLED = live("ntp_enabled", Bool, "Install chrony on hosts that run no time service.")
            .or("false")
            .was_unsupported(),
        NTP_MANAGE_CONFIG =
            live("ntp_manage_config", Bool, "Every host runs chrony, with `ntp_servers`.").or("false"),
        NTP_SERVERS =
            live("ntp_servers", List, "Each a name or address, and perhaps options such as `iburst`.")
                .derived("0.pool.ntp.org to 3.pool.ntp.org"),
    ]
);
