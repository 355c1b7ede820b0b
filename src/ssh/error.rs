//! Why a host could not be reached, told apart.

use crate::finding::Finding;
use crate::spec::Host;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    NoClient,
    BadOption,
    Unresolved,
    Refused,
    Unreachable,
    /// The server hung up before the handshake, as sshd does past `MaxStartups`.
    Busy,
    /// `fingerprint` is absent where the user's policy refuses unknown keys without asking.
    UnknownKey {
        of: String,
        fingerprint: Option<String>,
    },
    ChangedKey,
    Denied,
    NoShell,
    SudoMissing,
    SudoNeedsPassword,
    SudoWrongPassword,
    SudoRefused,
    SudoNeedsTty,
    Lost,
    Deadline,
    /// The run has been told to change nothing more.
    Fenced,
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} ({detail})", self.advice().1)]
pub struct Error {
    pub fault: Fault,
    /// The tool's own words.
    pub detail: String,
}

impl Error {
    pub fn new(fault: Fault, detail: impl AsRef<str>) -> Self {
        Self { fault, detail: text::safe(detail.as_ref().trim()) }
    }

    pub(super) fn local(error: impl std::fmt::Display) -> Self {
        Self::new(Fault::Local, error.to_string())
    }

    /// Reads what a failed `ssh` printed.
    pub(super) fn from_ssh(log: &str) -> Self {
        let table = [
            ("REMOTE HOST IDENTIFICATION HAS CHANGED", Fault::ChangedKey),
            ("REVOKED HOST KEY", Fault::ChangedKey),
            ("Host key verification failed", Fault::UnknownKey { of: String::new(), fingerprint: None }),
            ("Could not resolve hostname", Fault::Unresolved),
            ("Name or service not known", Fault::Unresolved),
            ("UNPROTECTED PRIVATE KEY FILE", Fault::Denied),
            ("not accessible: No such file", Fault::Denied),
            ("Permission denied", Fault::Denied),
            ("Too many authentication failures", Fault::Denied),
            ("Connection refused", Fault::Refused),
            ("timed out", Fault::Unreachable),
            ("No route to host", Fault::Unreachable),
            ("Network is unreachable", Fault::Unreachable),
            ("kex_exchange_identification", Fault::Busy),
            ("Connection closed by", Fault::Busy),
            ("Connection reset", Fault::Busy),
            ("Bad configuration option", Fault::BadOption),
            ("command-line", Fault::BadOption),
            ("unknown option", Fault::BadOption),
        ];
        for (words, fault) in table {
            if let Some(line) = log.lines().find(|line| line.contains(words)) {
                return Self::new(fault, line.trim_matches(['@', ' ']).trim_start_matches("ssh: "));
            }
        }
        Self::new(Fault::Unreachable, text::tail(log, 1).concat())
    }

    /// Reads what a failed `sudo` printed.
    pub(super) fn from_sudo(stderr: &str) -> Self {
        let has = |words| stderr.contains(words);
        let fault = if has("password is required") || has("authentication is required") {
            Fault::SudoNeedsPassword
        } else if has("must have a tty") {
            Fault::SudoNeedsTty
        } else if has("sudo: command not found") || has("sudo: not found") {
            Fault::SudoMissing
        } else {
            Fault::SudoRefused
        };
        Self::new(fault, text::tail(stderr, 1).concat())
    }

    /// The finding id, the fact and the next move.
    pub fn advice(&self) -> (&'static str, &'static str, &'static str) {
        match self.fault {
            Fault::NoClient => {
                ("ssh-client-missing", "ssh cannot be started", "install the OpenSSH client here")
            }
            Fault::BadOption => (
                "ssh-option-invalid",
                "ssh refuses its options",
                "correct ansible_ssh_common_args or ~/.ssh/config",
            ),
            Fault::Unresolved => (
                "ssh-unresolved",
                "the SSH address does not resolve",
                "set ansible_host to an address, or add the name to DNS",
            ),
            Fault::Refused => {
                ("ssh-refused", "nothing listens on the SSH port", "start sshd, or correct ansible_port")
            }
            Fault::Unreachable | Fault::Busy => (
                "ssh-unreachable",
                "the host does not answer on SSH",
                "check that it is on, that ansible_host is right and that no firewall is in the way",
            ),
            Fault::UnknownKey { .. } => (
                "ssh-host-key-unknown",
                "the host key is not known",
                "compare the fingerprint, then run with --accept-host-keys",
            ),
            Fault::ChangedKey => (
                "ssh-host-key-changed",
                "the host key differs from the recorded one",
                "if the host was reinstalled, remove the old key with ssh-keygen -R; otherwise find out who answers",
            ),
            Fault::Denied => (
                "ssh-login-denied",
                "the SSH login was refused",
                "check ansible_user and the key (--private-key), or give a password with -k",
            ),
            Fault::NoShell => (
                "ssh-no-shell",
                "the login cannot run commands",
                "give the user a working shell and an unexpired password, and install bash",
            ),
            Fault::SudoMissing => {
                ("sudo-missing", "sudo is not installed", "install sudo, or log in as root")
            }
            Fault::SudoNeedsPassword => (
                "sudo-password-needed",
                "sudo wants a password",
                "run with -K, or set ansible_become_password in a vault",
            ),
            Fault::SudoWrongPassword => (
                "sudo-password-wrong",
                "sudo refused the password",
                "give the login user's own password with -K or ansible_become_password",
            ),
            Fault::SudoRefused => (
                "sudo-refused",
                "the user may not use sudo",
                "allow it all commands in sudoers, or log in as root",
            ),
            Fault::SudoNeedsTty => {
                ("sudo-needs-tty", "sudo insists on a terminal", "add `Defaults:USER !requiretty` to sudoers")
            }
            Fault::Lost => {
                ("ssh-lost", "the SSH connection was lost", "check that the host is up, then try again")
            }
            Fault::Deadline => (
                "ssh-deadline",
                "a command did not finish in time",
                "check the host's load and disks, then try again",
            ),
            Fault::Fenced => (
                "lock-lost",
                "this run no longer holds the lock, so it changes nothing more",
                "make sure that nobody else is working on the cluster, then try again",
            ),
            Fault::Local => (
                "ssh-local-error",
                "the connection could not be set up on this machine",
                "check the space and limits of the temporary folder",
            ),
        }
    }

    pub fn finding(&self, host: &Host) -> Finding {
        let (id, _, fix) = self.advice();
        let setting = match self.fault {
            Fault::Denied | Fault::NoShell | Fault::SudoRefused => "ansible_user",
            Fault::Refused => "ansible_port",
            Fault::BadOption => "ansible_ssh_common_args",
            Fault::SudoNeedsPassword | Fault::SudoWrongPassword => "ansible_become_password",
            _ => "ansible_host",
        };
        // Without the address, one cause on many hosts groups into one finding.
        let message = self.to_string().replace(&format!("@{}:", host.access.address), "@host:");
        Finding::error(id, message).fix(fix).host(&host.name).at(host.place_of(setting)).setting(setting)
    }

    /// Whether the host may simply be off, as opposed to answering and refusing us.
    pub fn is_silence(&self) -> bool {
        matches!(self.fault, Fault::Unreachable | Fault::Busy | Fault::Lost | Fault::Unresolved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_failures_are_told_apart() {
        let id = |log| Error::from_ssh(log).advice().0;
        assert_eq!(id("ssh: connect to host 192.0.2.1 port 22: Connection refused"), "ssh-refused");
        assert_eq!(id("ssh: connect to host 192.0.2.1 port 22: No route to host"), "ssh-unreachable");
        assert_eq!(id("ops@192.0.2.1: Permission denied (publickey)."), "ssh-login-denied");
        assert_eq!(id("Host key verification failed."), "ssh-host-key-unknown");
        assert_eq!(
            id("@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\nHost key verification failed."),
            "ssh-host-key-changed"
        );
    }

    #[test]
    fn a_bastions_reason_wins_over_the_hang_up_that_follows() {
        let log = "channel 0: open failed: connect failed: No route to host\n\
                   kex_exchange_identification: Connection closed by remote host";
        assert_eq!(Error::from_ssh(log).fault, Fault::Unreachable);
    }
}
