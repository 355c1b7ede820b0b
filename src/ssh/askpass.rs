//! Answers what `ssh` would ask on the terminal: passwords, passphrases and unknown host keys.
//!
//! `ssh` runs this same binary as its `SSH_ASKPASS`, which relays the question over a private socket.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Error, Fault};
use crate::prompt::{Answer, Prompter, Question};
use crate::secret::Secret;
use crate::spec::Access;

pub(super) const SOCKET_VARIABLE: &str = "KEELWRIGHT_ASKPASS_SOCKET";
pub(super) const SSH_PASSWORD: &str = "SSH password";
/// Stands for the asker where `ssh` only has something to say, such as that a key wants a touch.
const NOTICE: &str = "notice";

/// Shows the operator what `ssh` has to say during a login.
pub type Notices<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// Whose question was answered.
pub(super) enum Served {
    Host,
    Hop,
    DeclinedKey(Error),
}

/// Returns an exit status if this process was started by `ssh` to ask a question.
pub fn answer_ssh_if_asked() -> Option<ExitCode> {
    let socket = std::env::var_os(SOCKET_VARIABLE)?;
    let relay = || -> std::io::Result<bool> {
        let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
        let prompt = std::env::args().nth(1).unwrap_or_default();
        let asker = match std::env::var_os("SSH_ASKPASS_PROMPT") {
            Some(kind) if kind == "none" => NOTICE.to_owned(),
            _ => std::os::unix::process::parent_id().to_string(),
        };
        write!(stream, "{asker}\n{prompt}")?;
        stream.shutdown(std::net::Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        std::io::stdout().write_all(&answer)?;
        Ok(!answer.is_empty())
    };
    Some(if relay().unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What the operator has told us, shared by all connections so that each thing is asked once.
pub(super) struct Keyring {
    pub prompter: Prompter,
    pub accept_unknown_keys: bool,
    accepted: Mutex<HashSet<String>>,
    secrets: tokio::sync::Mutex<HashMap<String, Option<Secret>>>,
}

impl Keyring {
    pub fn new(prompter: Prompter, accept_unknown_keys: bool) -> Self {
        Self {
            prompter,
            accept_unknown_keys,
            accepted: Mutex::default(),
            secrets: tokio::sync::Mutex::default(),
        }
    }

    pub fn accept(&self, fingerprint: &str) {
        self.accepted.lock().unwrap_or_else(PoisonError::into_inner).insert(fingerprint.to_owned());
    }

    /// Holds the lock while asking, so that other hosts wait for the one answer.
    pub async fn secret(&self, title: &str, why: String) -> Option<Secret> {
        let mut secrets = self.secrets.lock().await;
        if !secrets.contains_key(title) {
            let answer = match self.prompter.ask(Question::Secret { title: title.to_owned(), why }).await {
                Answer::Secret(secret) if !secret.expose().is_empty() => Some(secret),
                _ => None,
            };
            secrets.insert(title.to_owned(), answer);
        }
        secrets.get(title).cloned().flatten()
    }

    /// After a refusal, the next attempt asks again.
    pub async fn forget_secrets(&self) {
        self.secrets.lock().await.clear();
    }

    /// Serves one question.
    pub async fn serve(
        &self,
        mut stream: tokio::net::UnixStream,
        access: &Access,
        ssh_pid: u32,
        notices: Notices<'_>,
    ) -> Option<Served> {
        let mut request = String::new();
        stream.read_to_string(&mut request).await.ok()?;
        let (asker, prompt) = request.split_once('\n')?;
        let prompt = crate::text::inert(prompt.trim());
        if asker == NOTICE {
            notices(&prompt);
            return None;
        }
        let is_target = asker.parse() == Ok(ssh_pid);
        let mut served = if is_target { Served::Host } else { Served::Hop };
        let answer = if let Some((of, key)) = unknown_key(&prompt) {
            let known = self.accepted.lock().unwrap_or_else(PoisonError::into_inner).contains(&key);
            let accept = known || self.accept_unknown_keys;
            if !accept {
                let detail = format!("{of} offers {key}");
                let error = Error::new(Fault::UnknownKey { of, fingerprint: Some(key) }, detail);
                served = Served::DeclinedKey(Error { at_bastion: !is_target, ..error });
            }
            Some(if accept { "yes" } else { "no" }.to_owned())
        } else if prompt.contains("(yes/no") {
            Some("no".to_owned())
        } else {
            // A hop's own `ssh` asks too, and must never be given the node's password.
            let is_password = prompt.to_lowercase().ends_with("password:");
            let given = if is_target { Some(access) } else { access.bastion.as_deref() };
            let secret = match given.and_then(|access| access.password.clone()) {
                Some(password) if is_password => Some(password),
                _ if is_password && is_target => self.secret(SSH_PASSWORD, why_a_password(access)).await,
                _ => self.secret(prompt.trim_end_matches(':'), String::new()).await,
            };
            secret.map(|secret| secret.expose().to_owned())
        };
        if let Some(answer) = answer {
            stream.write_all(format!("{answer}\n").as_bytes()).await.ok()?;
        }
        Some(served)
    }
}

fn why_a_password(access: &Access) -> String {
    let reason = match &access.private_key {
        Some(key) if !key.exists() => format!("the key {} does not exist", key.display()),
        Some(key) => format!("it did not accept the key {}", key.display()),
        None => "it accepted none of ssh's own keys".to_owned(),
    };
    format!("{} asks for one, as {reason}. It is tried on all hosts that ask.", access.login())
}

/// The host, and its key's type and fingerprint, if `prompt` asks whether to trust an unknown key.
fn unknown_key(prompt: &str) -> Option<(String, String)> {
    let host = prompt.split_once("The authenticity of host '")?.1.split([' ', '\'']).next()?;
    let line = prompt.lines().find(|line| line.contains("key fingerprint is"))?;
    let (kind, fingerprint) = (line.split(' ').next()?, line.rsplit(' ').next()?.trim_end_matches('.'));
    Some((host.to_owned(), format!("{kind} {fingerprint}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_keys_wish_to_be_touched_is_shown_and_nobody_is_asked() {
        let (prompter, mut asked) = Prompter::new();
        let (ours, mut theirs) = tokio::net::UnixStream::pair().unwrap();
        theirs.write_all(format!("{NOTICE}\nConfirm user presence for key").as_bytes()).await.unwrap();
        theirs.shutdown().await.unwrap();
        let shown = Mutex::new(String::new());
        let show = |notice: &str| shown.lock().unwrap().push_str(notice);
        Keyring::new(prompter, false).serve(ours, &Access::default(), 1, &show).await;
        assert_eq!(*shown.lock().unwrap(), "Confirm user presence for key");
        assert!(asked.try_recv().is_err());
    }

    #[test]
    fn the_fingerprint_is_read_from_the_question() {
        let prompt = "The authenticity of host '192.0.2.1 (192.0.2.1)' can't be established.\n\
                      ED25519 key fingerprint is SHA256:abc+/.\nAre you sure (yes/no/[fingerprint])?";
        assert_eq!(unknown_key(prompt), Some(("192.0.2.1".into(), "ED25519 SHA256:abc+/".into())));
        assert_eq!(unknown_key("ops@192.0.2.1's password:"), None);
    }
}
