//! Short-lived listeners on the ports that a host does not use yet, so that the path to them can be tested.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::ssh::{Error, Link, Output, Script, script};

/// They also end within a second of the connection that started them.
const LONGEST_LIFE_SECONDS: u64 = 180;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Udp => "udp",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(pub Protocol, pub u16);

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.1, self.0.name())
    }
}

pub struct Listener {
    link: Link,
    process: u32,
    task: JoinHandle<Result<Output, Error>>,
    said: watch::Receiver<BTreeSet<String>>,
    /// The ports that could be opened. Those on TCP echo.
    pub open: BTreeSet<Port>,
}

/// Which of a token's two datagrams arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    Nothing,
    SmallOnly,
    Large,
}

impl Listener {
    /// `None` if the host cannot listen at all.
    pub async fn start(link: &Link, address: IpAddr, ports: &BTreeSet<Port>) -> Option<Self> {
        let sockets =
            ports.iter().flat_map(|port| [port.to_string(), SocketAddr::new(address, port.1).to_string()]);
        let life = link.timeouts().seconds(LONGEST_LIFE_SECONDS);
        let script = script!("listen.sh").arg(life).args(sockets);
        let (lines, said) = watch::channel(BTreeSet::new());
        let task = tokio::spawn({
            let link = link.clone();
            async move {
                let keep = |line: &str| {
                    lines.send_if_modified(|lines| lines.insert(line.trim().to_owned()));
                };
                link.stream(script, &keep).await
            }
        });
        let mut listener = Self { link: link.clone(), process: 0, task, said, open: BTreeSet::new() };
        let announcement =
            |lines: &BTreeSet<String>| lines.iter().find(|line| line.starts_with("listening ")).cloned();
        let announced = listener.said.wait_for(|lines| announcement(lines).is_some());
        let line = announcement(&*timeout(link.timeouts().duration(30), announced).await.ok()?.ok()?)?;
        let words: Vec<&str> = line.split_whitespace().collect();
        listener.process = words.get(1)?.parse().ok().filter(|process| *process > 1)?;
        listener.open =
            ports.iter().copied().filter(|port| words.contains(&port.to_string().as_str())).collect();
        Some(listener)
    }

    /// Waits a little for a datagram that has been sent.
    pub async fn heard(&self, token: &str) -> Heard {
        let (large, mut said) = (format!("large {token}"), self.said.clone());
        if matches!(
            timeout(self.link.timeouts().duration(2), said.wait_for(|lines| lines.contains(&large))).await,
            Ok(Ok(_))
        ) {
            Heard::Large
        } else if self.said.borrow().contains(&format!("small {token}")) {
            Heard::SmallOnly
        } else {
            Heard::Nothing
        }
    }

    /// Returns once the ports are free again. False if the listeners had ended early, so that a
    /// probe that failed proves nothing.
    pub async fn stop(mut self) -> bool {
        if self.task.is_finished() {
            return false;
        }
        let stopped = self.link.run(Script::new("stop-listening", "kill \"$1\"").arg(self.process)).await;
        stopped.is_ok_and(|output| output.ok())
            && timeout(self.link.timeouts().duration(10), &mut self.task).await.is_ok()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}
