//! Runs on the control plane that answered last, and moves on when its API server is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{List, Node, Pod, SHELL};
use crate::spec::Timeouts;
use crate::ssh::{self, Fault, Link, Script, script};
use crate::text;

/// The status of `pass_on` in `library.sh`.
const PASSED_ON: i32 = 75;

/// What kubectl says while the API server is overloaded, or etcd elects a leader or changes its members.
const PASSING: [&str; 9] = [
    "TLS handshake timeout",
    "Client.Timeout",
    "connection reset",
    "TooManyRequests",
    "etcdserver:",
    "ServiceUnavailable",
    "connection refused",
    "unexpected EOF",
    "the server was unable to return",
];

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("no control plane has a healthy API server ({0})")]
    Unavailable(String),
    /// What the command printed.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Ssh(ssh::Error),
}

impl Error {
    /// What was printed, if a webhook that is installed did not answer.
    pub fn silent_webhook(&self) -> Option<&str> {
        let Self::Failed(said) = self else { return None };
        Some(said.as_str()).filter(|said| names_a_webhook(said) && !said.contains("\" not found"))
    }
}

fn names_a_webhook(said: &str) -> bool {
    said.contains("failed calling webhook") || said.contains("conversion webhook")
}

#[derive(Clone)]
pub struct Kube {
    links: Arc<[(String, Link)]>,
    preferred: Arc<AtomicUsize>,
    patience: Duration,
    timeouts: Timeouts,
}

impl Kube {
    /// `links` are control planes of one cluster, by name, best first. Some may be yet to join.
    pub fn new(links: Vec<(String, Link)>) -> Self {
        let timeouts = links.first().map(|(_, link)| link.timeouts()).unwrap_or_default();
        Self { links: links.into(), preferred: Arc::default(), patience: timeouts.duration(60), timeouts }
    }

    /// Gives up after one round of the control planes, instead of waiting for one to come back.
    pub fn impatient(&self) -> Self {
        Self { patience: Duration::ZERO, ..self.clone() }
    }

    /// Runs a script that may use `library.sh`, and returns its output. It may be run more than once.
    pub async fn script(&self, script: Script) -> Result<String, Error> {
        let script = script.using(SHELL);
        let began = Instant::now();
        loop {
            let mut first_reason = None;
            let start = self.preferred.load(Ordering::Relaxed);
            for index in (start..self.links.len()).chain(0..start) {
                let (host, link) = &self.links[index];
                let reason = match link.run(script.clone()).await {
                    Ok(output) if output.ok() => {
                        self.preferred.store(index, Ordering::Relaxed);
                        return Ok(output.stdout);
                    }
                    Ok(output)
                        if output.status == PASSED_ON
                            || PASSING.iter().any(|w| output.stderr.contains(w)) =>
                    {
                        text::tail(&output.stderr, 1).pop().unwrap_or_else(|| "not ready".to_owned())
                    }
                    Ok(output) => {
                        return Err(Error::Failed(text::safe(&text::tail(&output.stderr, 8).join("\n"))));
                    }
                    Err(error) if error.fault == Fault::Fenced => return Err(Error::Ssh(error)),
                    Err(error) => error.to_string(),
                };
                first_reason.get_or_insert(format!("{host}: {}", text::safe(&reason)));
            }
            if began.elapsed() >= self.patience {
                let reason = first_reason.unwrap_or_else(|| "none is reachable".to_owned());
                // A webhook that refuses connections is no fault of the API server that called it.
                return Err(if names_a_webhook(&reason) {
                    Error::Failed(reason)
                } else {
                    Error::Unavailable(reason)
                });
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The arguments show in the host's process list: pass secrets through [`Self::kubectl_with`].
    pub async fn kubectl(&self, args: &[&str]) -> Result<String, Error> {
        self.script(script!("kubectl.sh").args(args).deadline(90)).await
    }

    pub async fn kubectl_with(&self, args: &[&str], stdin: impl Into<Vec<u8>>) -> Result<String, Error> {
        self.script(script!("kubectl.sh").args(args).stdin(stdin).deadline(180)).await
    }

    /// `kubectl get ARGS`, as one object or list. `None` if there is no such object.
    pub async fn get<T: DeserializeOwned>(&self, args: &[&str]) -> Result<Option<T>, Error> {
        let timeout = format!("--request-timeout={}s", self.timeouts.seconds(20));
        let words = [&["get", "--ignore-not-found", &timeout, "-o", "json"], args].concat();
        let output = self.kubectl(&words).await?;
        if output.trim().is_empty() {
            return Ok(None);
        }
        serde_json::from_str(&output)
            .map_err(|error| Error::Failed(format!("unreadable answer from kubectl: {error}")))
    }

    pub async fn list<T: DeserializeOwned>(&self, args: &[&str]) -> Result<Vec<T>, Error> {
        Ok(self.get::<List<T>>(args).await?.map(|list| list.items).unwrap_or_default())
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.list(&["nodes"]).await
    }

    pub async fn node(&self, name: &str) -> Result<Option<Node>, Error> {
        self.get(&[&format!("node/{name}")]).await
    }

    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Pod>, Error> {
        self.list(&["pods", "-n", namespace, "-l", selector]).await
    }

    /// Server-side apply, as field manager `keelwright`.
    pub async fn apply(&self, objects: &[Value]) -> Result<String, Error> {
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
        let args =
            ["apply", "--server-side", "--force-conflicts", "--field-manager=keelwright", "--validate=true"];
        self.kubectl_with(&[&args[..], &["-f", "-"]].concat(), list.to_string()).await
    }

    /// A merge patch of the object that `object` names to `kubectl`.
    pub async fn patch(&self, object: &[&str], patch: &Value) -> Result<(), Error> {
        let args = [&["patch"], object, &["--type=merge", "--patch-file=/dev/stdin"]].concat();
        self.kubectl_with(&args, patch.to_string()).await.map(drop)
    }

    /// `kubectl wait ARGS`: true as soon as the condition holds, false after `seconds`.
    pub async fn wait(&self, args: &[&str], seconds: u32) -> Result<bool, Error> {
        match self.kubectl(&[&["wait", &format!("--timeout={seconds}s")], args].concat()).await {
            Ok(_) => Ok(true),
            Err(Error::Failed(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
