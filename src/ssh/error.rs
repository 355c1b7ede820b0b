//! Why a host could not be reached, told apart.

use crate::finding::Finding;
use crate::spec::{Host, Timeouts, setting};
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    NoClient,
    BadOption,
    Unresolved,
    Refused,
    Unreachable,
    TimedOut,
    /// The server hung up before the handshake, as sshd does past `MaxStartups`.
    Busy,
    /// `fingerprint` is absent where the user's policy refuses unknown keys without asking.
    UnknownKey {
        of: String,
        fingerprint: Option<String>,
    },
    ChangedKey,
    Denied,
    /// The account or its password.
    Expired,
    NoShell,
    /// sshd took the login, and refuses it a session.
    NoSession,
    /// The bastion took the login, and will not connect it onward.
    NoForwarding,
    SudoMissing,
    SudoNeedsPassword,
    SudoWrongPassword,
    SudoRefused,
    SudoNeedsTty,
    /// sudo starts the shell, and lets it start nothing.
    SudoNoExec,
    Lost,
    Deadline,
    /// The run has been told to change nothing more.
    Fenced,
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{} ({detail})", if *.at_bastion { "at the bastion, " } else { "" }, self.advice().1)]
pub struct Error {
    pub fault: Fault,
    /// The tool's own words.
    pub detail: String,
    /// The fault is the bastion's, and nothing is known of the host behind it.
    pub at_bastion: bool,
}

impl Error {
    pub fn new(fault: Fault, detail: impl AsRef<str>) -> Self {
        Self { fault, detail: text::safe(detail.as_ref().trim()), at_bastion: false }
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
            ("account has expired", Fault::Expired),
            ("Permission denied", Fault::Denied),
            ("Too many authentication failures", Fault::Denied),
            ("Connection refused", Fault::Refused),
            ("timed out", Fault::TimedOut),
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
            if let Some(line) = complaints(log).find(|line| line.contains(words)) {
                return Self::new(fault, line.trim_matches(['@', ' ']).trim_start_matches("ssh: "));
            }
        }
        Self::new(Fault::Unreachable, complaints(log).last().unwrap_or_default())
    }

    /// `hop_log` is what the `ssh` to the bastion, or another proxy command, printed.
    pub(super) fn from_ssh_with_hop(log: &str, hop_log: &str) -> Self {
        let (own, hop) = (Self::from_ssh(log), Self::from_ssh(hop_log));
        let said = |words: &str| hop_log.lines().find(|line| line.contains(words));
        let at_bastion = |error: Self| Self { at_bastion: true, ..error };
        if hop.fault == Fault::ChangedKey {
            return at_bastion(hop);
        }
        if hop.fault == Fault::Expired {
            // Both logins print the server's notice there, and the bastion's comes first.
            return Self { at_bastion: said("Authenticated to").is_none(), ..hop };
        }
        if own.fault == Fault::ChangedKey || log.contains("Remote protocol version") {
            return own;
        }
        if let Some(line) = said("administratively prohibited") {
            return at_bastion(Self::new(Fault::NoForwarding, line));
        }
        if let Some(line) = said("open failed") {
            return Self::from_ssh(line);
        }
        if said("Authenticated to").is_some() {
            return own;
        }
        if complaints(hop_log).next().is_some() {
            // Another program's words may as well be about the host.
            let is_ssh = hop.fault == Fault::Denied || ["ssh:", "debug1:"].iter().any(|w| said(w).is_some());
            return Self { at_bastion: is_ssh, ..hop };
        }
        match hop_log.lines().rfind(|line| line.starts_with("debug1: Connecting to ")) {
            Some(line) => at_bastion(Self::new(own.fault, &line["debug1: ".len()..])),
            None => own,
        }
    }

    /// Reads what a session printed in the place of starting our shell.
    pub(super) fn from_session(said: &str) -> Self {
        match said
            .lines()
            .find(|line| line.contains("password has expired") || line.contains("Password change required"))
        {
            Some(line) => Self::new(Fault::Expired, line),
            None => Self::new(Fault::NoShell, text::tail(said, 1).concat()),
        }
    }

    /// Reads what a failed `sudo` printed.
    pub(super) fn from_sudo(stderr: &str) -> Self {
        let has = |words| stderr.contains(words);
        let fault = if has("password is required") || has("authentication is required") {
            Fault::SudoNeedsPassword
        } else if has("has expired") || has("is expired") {
            Fault::Expired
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
            Fault::Unreachable => (
                "ssh-unreachable",
                "the host does not answer on SSH",
                "check that it is on, and that ansible_host is right",
            ),
            Fault::TimedOut => (
                "ssh-unreachable",
                "the host does not answer on SSH",
                "check that it is on, and that ansible_host is right; if it is only slow, raise ansible_timeout",
            ),
            Fault::Busy => (
                "ssh-unreachable",
                "the SSH server hangs up before the login",
                "read its log; after refused logins, sshd turns an address away for up to ten minutes",
            ),
            Fault::NoForwarding => (
                "ssh-forwarding-denied",
                "sshd does not forward connections",
                "set AllowTcpForwarding and PermitOpen there so that this user may reach the hosts' SSH port",
            ),
            Fault::NoSession => (
                "ssh-sessions-limited",
                "sshd refuses a further session",
                "raise MaxSessions in sshd_config to 10, or allow this user several logins at once",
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
            Fault::Denied if self.at_bastion => (
                "ssh-login-denied",
                "the SSH login was refused",
                "check the bastion's own user and key, which are not those of the hosts behind it",
            ),
            Fault::Denied => (
                "ssh-login-denied",
                "the SSH login was refused",
                "check ansible_user and the key (--private-key), or give a password with -k",
            ),
            Fault::Expired => (
                "ssh-login-expired",
                "the account or its password has expired",
                "as root there, set a new password or extend the account; `chage -l USER` shows the dates",
            ),
            Fault::NoShell => (
                "ssh-no-shell",
                "the login cannot run commands",
                "give the user a working shell, and install bash",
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
            Fault::SudoNoExec => (
                "sudo-noexec",
                "a shell that sudo starts may run no command",
                "take `noexec` or `NOEXEC` out of sudoers for this user",
            ),
            Fault::SudoNeedsTty => {
                ("sudo-needs-tty", "sudo insists on a terminal", "add `Defaults:USER !requiretty` to sudoers")
            }
            Fault::Lost => {
                ("ssh-lost", "the SSH connection was lost", "check that the host is up, then try again")
            }
            Fault::Deadline if self.detail.starts_with("privilege.sh") => (
                "ssh-deadline",
                "the login's shell or sudo does not start a command",
                "sudo waits for DNS unless the host's own name is in /etc/hosts; \
                 if it is only slow, raise keelwright_timeout_scale",
            ),
            Fault::Deadline => ("ssh-deadline", "a command made no progress", Timeouts::HOW_TO_ALLOW_MORE),
            Fault::Fenced => (
                "lock-lost",
                "this run could not renew its lock on the control planes, so it changes nothing more",
                "once they answer, try again; if they are only slow, raise keelwright_timeout_scale",
            ),
            Fault::Local => (
                "ssh-local-error",
                "the connection could not be set up on this machine",
                "check the space and limits of the temporary directory",
            ),
        }
    }

    pub fn finding(&self, host: &Host) -> Finding {
        let (id, _, fix) = self.advice();
        let key_is_unusable =
            ["PRIVATE KEY FILE", "not accessible"].iter().any(|words| self.detail.contains(words));
        let setting = match self.fault {
            _ if self.at_bastion => setting::ANSIBLE_SSH_COMMON_ARGS,
            Fault::Denied if key_is_unusable => setting::ANSIBLE_SSH_PRIVATE_KEY_FILE,
            Fault::Denied | Fault::Expired | Fault::NoShell | Fault::SudoRefused => setting::ANSIBLE_USER,
            Fault::Refused => setting::ANSIBLE_PORT,
            Fault::BadOption => setting::ANSIBLE_SSH_COMMON_ARGS,
            Fault::SudoNeedsPassword | Fault::SudoWrongPassword => setting::ANSIBLE_BECOME_PASSWORD,
            _ => setting::ANSIBLE_HOST,
        };
        // Without the address, one cause on many hosts groups into one finding.
        let message = self.to_string().replace(&format!("@{}:", host.access.address), "@host:");
        Finding::error(id, message).fix(fix).host(&host.name).at(host.place_of(setting)).setting(setting)
    }

    /// Whether the host may simply be off, as opposed to answering and refusing us.
    pub fn is_silence(&self) -> bool {
        [Fault::Unreachable, Fault::TimedOut, Fault::Busy, Fault::Lost, Fault::Unresolved]
            .contains(&self.fault)
    }
}

/// The lines of a log that are not `ssh` telling what it does.
fn complaints(log: &str) -> impl Iterator<Item = &str> {
    let chatter = ["debug", "OpenSSH_", "Authenticated to", "Warning: Permanently", "Killed by signal"];
    log.lines().filter(move |line| !line.trim().is_empty() && !chatter.iter().any(|w| line.starts_with(w)))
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
    fn a_bastions_own_fault_is_told_from_that_of_the_host_behind_it() {
        let read = |log, hop_log| {
            let error = Error::from_ssh_with_hop(log, hop_log);
            (error.fault, error.at_bastion)
        };
        let (hang_up, late) =
            ("Connection closed by UNKNOWN port 65535", "Connection timed out during banner");
        let connecting = "debug1: Connecting to gate [192.0.2.9] port 22.\n";
        let through = format!("{connecting}Authenticated to gate ([192.0.2.9]:22) using \"publickey\".");
        assert_eq!(read(hang_up, "ops@gate: Permission denied (publickey)."), (Fault::Denied, true));
        assert_eq!(
            read(hang_up, "ssh: connect to host gate port 22: Connection refused"),
            (Fault::Refused, true)
        );
        assert_eq!(read(late, connecting), (Fault::TimedOut, true));
        assert_eq!(
            read(hang_up, "channel 0: open failed: administratively prohibited: open failed"),
            (Fault::NoForwarding, true)
        );
        assert_eq!(
            read(hang_up, "channel 0: open failed: connect failed: No route to host"),
            (Fault::Unreachable, false)
        );
        assert_eq!(read(late, &through), (Fault::TimedOut, false));
        assert_eq!(
            read(hang_up, "nc: connect to n port 22 (tcp) failed: Connection refused"),
            (Fault::Refused, false)
        );
        let refused = "debug1: Remote protocol version 2.0\nops@n: Permission denied (publickey).";
        assert_eq!(read(refused, "Welcome to the gate"), (Fault::Denied, false));
    }
}
