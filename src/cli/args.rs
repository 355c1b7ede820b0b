//! Commands and flags. Where Ansible has a flag, ours is the same.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};

use semver::Version;

use crate::phases;
use crate::spec::Arch;
use crate::steps::maintenance::{Batch, Pace};

#[derive(Parser)]
#[command(
    name = "keelwright",
    version,
    about = "Installs and scales kubeadm clusters over SSH from an Ansible-style inventory",
    long_about = "Installs and scales kubeadm clusters over SSH from an Ansible-style inventory.\n\n\
                  Without a command it opens the wizard; without an inventory, that is a guided first install.",
    after_help = "Exit status: 0 fine; 1 an error finding or a failed run; 2 wrong usage, input that does not \
                  parse, or a question with nobody to answer; 130 interrupted.",
    args_conflicts_with_subcommands = true
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub cluster: Cluster,
    #[command(flatten)]
    pub supply: Supply,
    /// The wizard's colours: dark, light, high-contrast, monochrome, or a TOML file
    #[arg(long, value_name = "NAME|FILE")]
    pub theme: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Find faults in the files and on the hosts, changing nothing
    Check {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        supply: Supply,
        /// Check the files only, and use no network at all
        #[arg(long, conflicts_with = "bundle")]
        offline: bool,
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the JSON of `ansible-inventory --list`
    Inventory {
        #[command(flatten)]
        files: Files,
    },
    /// Show what apply would change, host by host
    Plan {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        supply: Supply,
        /// Show how each file would change
        #[arg(short = 'D', long)]
        diff: bool,
        /// Print the findings and changes as JSON
        #[arg(long)]
        json: bool,
        /// Instead, print one page for the network team: DNS records, addresses, ports and sites. No host is contacted
        #[arg(long, conflicts_with_all = ["diff", "json"])]
        network_request: bool,
    },
    /// Install the cluster, add hosts to it, or carry on after a failure
    Apply {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
        #[command(flatten)]
        supply: Supply,
        /// Start at this phase, after confirming that the earlier ones are done
        #[arg(long, value_name = "PHASE", value_parser = PossibleValuesParser::new(phases::ORDER))]
        from: Option<String>,
    },
    /// Show the cluster's nodes, etcd and VIP; exit with 1 unless all is healthy
    Status {
        #[command(flatten)]
        cluster: Cluster,
        /// Print the status as JSON
        #[arg(long)]
        json: bool,
    },
    /// Name what is wrong with a running kubeadm cluster, changing nothing; `-i HOST,` finds the other nodes from one
    Doctor {
        #[command(flatten)]
        cluster: Cluster,
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Bring the cluster to the inventory's kube_version, with etcd, the runtime and the add-ons
    Upgrade {
        #[command(flatten)]
        turns: Turns,
        #[command(flatten)]
        supply: Supply,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// List every certificate and its expiry; exit with 1 if one that is in use has expired
    #[command(args_conflicts_with_subcommands = true)]
    Certs {
        #[command(subcommand)]
        action: Option<CertsAction>,
        /// Print the certificates and findings as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Drain, reboot and test the hosts in turn, keeping quorum
    Reboot {
        /// Reboot only the hosts that a new kernel or an update has left in need of it
        #[arg(long)]
        if_needed: bool,
        /// Run this with bash, as root, on each host between its drain and its reboot
        #[arg(long, value_name = "COMMAND")]
        run: Option<String>,
        #[command(flatten)]
        turns: Turns,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Write etcd's data and the cluster's keys to one encrypted file; the data in volumes is not in it
    Backup {
        /// The backup to write, in the age format
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Encrypt to this age public key; may be repeated
        #[arg(long, value_name = "KEY", conflicts_with = "passphrase_file")]
        recipient: Vec<String>,
        /// Encrypt to the passphrase in this file [default: ask for one]
        #[arg(long, value_name = "FILE")]
        passphrase_file: Option<PathBuf>,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Bring a cluster back: in time, onto blank machines, or from its last etcd member
    Restore {
        #[command(flatten)]
        source: RestoreSource,
        /// Only restore into a scratch etcd, decrypt one Secret, and report what the file holds
        #[arg(long, conflicts_with = "from_member")]
        verify_only: bool,
        #[command(flatten)]
        supply: Supply,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Take over a cluster that Kubespray, viya4-iac-k8s or kubeadm built; `-i HOST,` writes an inventory for it
    Adopt {
        /// The backup that is taken first [default: a new file in .keelwright/]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Encrypt it to this age public key; may be repeated [default: a new key, written beside it]
        #[arg(long, value_name = "KEY", conflicts_with = "passphrase_file")]
        recipient: Vec<String>,
        /// Encrypt it to the passphrase in this file
        #[arg(long, value_name = "FILE")]
        passphrase_file: Option<PathBuf>,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Print the administrator's kubeconfig, or a new one for one person
    Kubeconfig {
        /// Issue a certificate in this name. It has no rights until RBAC grants some, and cannot be revoked
        #[arg(long, value_name = "NAME", value_parser = super::person::name)]
        user_name: Option<String>,
        /// A group that the certificate names; may be repeated
        #[arg(long, value_name = "NAME", requires = "user_name", value_parser = super::person::name)]
        group: Vec<String>,
        /// How long it is valid, such as 90m, 8h or 30d; at most 365d
        #[arg(long, value_name = "DURATION", requires = "user_name", default_value = "24h", value_parser = super::person::seconds)]
        ttl: u64,
        #[command(flatten)]
        cluster: Cluster,
    },
    /// Drain hosts, take them out of the cluster and the inventory, and wipe them
    Remove {
        /// A host of the inventory, or a node or etcd member that only the cluster knows
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<String>,
        /// State that the hosts which cannot be reached are powered off for good
        #[arg(long)]
        powered_off: bool,
        /// How long each node's pods may take to leave
        #[arg(long, value_name = "SECONDS", default_value_t = 300)]
        drain_timeout: u32,
        /// Do not offer to take the hosts out of the inventory's files
        #[arg(long)]
        keep_inventory: bool,
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Destroy a cluster that Keelwright built
    Reset {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
    /// Name the cause and the remedy for a failure log of ours, kubeadm's, kubelet's or Ansible's
    Explain {
        /// The log [default: standard input]
        file: Option<PathBuf>,
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write an archive of evidence for a bug report, without secrets
    Report {
        #[command(flatten)]
        cluster: Cluster,
        /// The archive to write, a .tar.gz
        #[arg(short, long, value_name = "FILE", help_heading = None)]
        output: PathBuf,
    },
    /// Write one file with every binary, manifest and image that an install needs; no host is contacted
    Bundle {
        /// The bundle to write, a .tar
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The hosts' architectures
        #[arg(long, value_delimiter = ',', default_value = "amd64", value_parser = Arch::ALL.map(Arch::name))]
        arch: Vec<String>,
        /// Add containerd's static build, for hosts with a glibc below 2.35, such as RHEL 8 and 9
        #[arg(long)]
        static_containerd: bool,
        /// Add what an upgrade from this release passes through on its way to kube_version
        #[arg(long, value_name = "VERSION", value_parser = release)]
        upgrade_from: Option<Version>,
        /// Turn the findings with this id into notes; may be repeated
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        waive: Vec<String>,
        #[command(flatten)]
        files: Files,
    },
    /// Print an HAProxy configuration for an external load balancer in front of the API
    HaproxyConfig {
        #[command(flatten)]
        files: Files,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Subcommand)]
pub enum CertsAction {
    /// Renew them one host at a time, and restart what reads them; also after they have expired
    Renew {
        #[command(flatten)]
        cluster: Cluster,
        #[command(flatten)]
        running: Running,
    },
}

#[derive(Args)]
pub struct RestoreSource {
    /// A backup; or an etcd snapshot, here or on a host as HOST:PATH
    #[arg(required_unless_present = "from_member")]
    pub file: Option<PathBuf>,
    /// Regain etcd's quorum from the data on this host, without a backup
    #[arg(long, value_name = "HOST", conflicts_with_all = ["file", "identity", "passphrase_file"])]
    pub from_member: Option<String>,
    /// A file with the age secret key of one of the backup's recipients
    #[arg(long, value_name = "FILE", conflicts_with = "passphrase_file")]
    pub identity: Option<PathBuf>,
    /// A file with the backup's passphrase [default: ask for it]
    #[arg(long, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
}

#[derive(Args, Clone, Copy)]
pub struct Turns {
    /// How many workers go at once, after the first has gone alone
    #[arg(long, value_name = "N|N%", default_value = "1")]
    pub batch: Batch,
    /// Only cordon each node, and leave its pods running
    #[arg(long)]
    pub no_drain: bool,
    /// How long each node's pods may take to leave
    #[arg(long, value_name = "SECONDS", default_value_t = 300, conflicts_with = "no_drain")]
    pub drain_timeout: u32,
}

impl From<Turns> for Pace {
    fn from(turns: Turns) -> Self {
        Self {
            batch: turns.batch,
            drain: (!turns.no_drain).then(|| Duration::from_secs(turns.drain_timeout.into())),
        }
    }
}

/// With or without a `v`. A minor alone stands for its first release, from which the way is the longest.
fn release(text: &str) -> Result<Version, &'static str> {
    crate::facts::version_in(text).ok_or("give a version such as 1.33.4")
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Inventory")]
pub struct Files {
    /// An inventory file or directory; may be repeated [default: the one in this directory]
    #[arg(short, long, value_name = "INVENTORY")]
    pub inventory: Vec<PathBuf>,
    /// Extra variables, which outrank all others: key=value, JSON or @file
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// A file that holds a vault password; may be repeated
    #[arg(long, value_name = "FILE", alias = "vault-pass-file")]
    pub vault_password_file: Vec<PathBuf>,
    /// Ask for the vault password
    #[arg(short = 'J', long, alias = "ask-vault-password")]
    pub ask_vault_pass: bool,
}

#[derive(Args, Clone, Default)]
pub struct Cluster {
    #[command(flatten)]
    pub files: Files,
    /// Change only the hosts that match this pattern
    #[arg(short, long, value_name = "HOSTS")]
    pub limit: Option<String>,
    /// Turn the findings with this id into notes; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub waive: Vec<String>,
    /// The SSH user, where the inventory names none
    #[arg(short, long, help_heading = "Connection")]
    pub user: Option<String>,
    /// The SSH key, where the inventory names none
    #[arg(long, value_name = "FILE", alias = "key-file", help_heading = "Connection")]
    pub private_key: Option<PathBuf>,
    /// Accepted as by Ansible; sudo is always used unless the login is root
    #[arg(short = 'b', long = "become", help_heading = "Connection")]
    pub use_sudo: bool,
    /// Ask for the SSH password
    #[arg(short = 'k', long, help_heading = "Connection")]
    pub ask_pass: bool,
    /// Ask for the sudo password
    #[arg(short = 'K', long, help_heading = "Connection")]
    pub ask_become_pass: bool,
    /// Trust host keys that are not known yet; a changed key is always refused
    #[arg(long, help_heading = "Connection")]
    pub accept_host_keys: bool,
    /// How many steps run at once [default: 50]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Connection")]
    pub forks: Option<u16>,
}

#[derive(Args, Clone, Default)]
pub struct Supply {
    /// Take binaries, manifests and images from this file of `keelwright bundle`, and download nothing
    #[arg(long, value_name = "FILE", help_heading = None)]
    pub bundle: Option<PathBuf>,
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Run")]
pub struct Running {
    /// Confirm without being asked
    #[arg(short, long)]
    pub yes: bool,
    /// Only show what would change, as `plan` does
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, show how each file would change
    #[arg(short = 'D', long, requires = "dry_run")]
    pub diff: bool,
    /// Rewrite static pods, and in an upgrade other files, that were edited by hand; --yes does not allow that
    #[arg(long)]
    pub overwrite_edits: bool,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    /// Also print what commands on the hosts print
    #[arg(short, long)]
    pub verbose: bool,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_clash() {
        super::Arguments::command().debug_assert();
    }
}
