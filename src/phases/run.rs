//! What the steps of one run share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::artifacts::bundle::Bundle;
use crate::artifacts::{Artifact, Cache, Piece};
use crate::engine::{Failure, Graph, Meter, Progress, Step};
use crate::facts::{HostFacts, Standing, Survey};
use crate::finding::Finding;
use crate::kube::etcd::Etcd;
use crate::kube::{self, Kube};
use crate::render::kubeadm::Credentials;
use crate::spec::{Host, Layout, Node, Spec};
use crate::ssh::{Input, Link, Output, Script};
use crate::{diagnose, text};

/// What the operator asked for.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The hosts that `--limit` leaves.
    pub hosts: BTreeSet<String>,
    /// Test pods run on every node, not only on those that are new or changed.
    pub verify_all: bool,
    /// `.keelwright/` beside the inventory.
    pub state_dir: PathBuf,
    pub bundle: Option<Arc<Bundle>>,
}

pub struct Run {
    pub survey: Survey,
    pub scope: Scope,
    pub cache: Cache,
    pub kube: Kube,
    pub etcd: Etcd,
    /// The control plane that runs `kubeadm init`, or else a healthy one. Steps that concern the
    /// whole cluster are shown on it.
    pub first: String,
    /// Nodes in scope that are not members yet, `first` among them if there is no cluster.
    pub newcomers: BTreeSet<String>,
    /// Makes the names of this run's test objects unique.
    pub id: String,
    pub(super) credentials: OnceLock<Credentials>,
    /// Held by the control plane whose etcd member is joining.
    pub(super) etcd_turn: tokio::sync::Mutex<()>,
    links: BTreeMap<String, Link>,
}

/// One reachable host, with all that is known of it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    pub host: &'a Host,
    pub node: &'a Node,
    pub facts: &'a HostFacts,
    pub link: &'a Link,
}

impl Run {
    pub fn new(survey: Survey, scope: Scope, link: impl Fn(&Host) -> Link) -> Arc<Self> {
        let spec = &survey.spec;
        let reachable = || spec.hosts.iter().filter(|host| survey.facts.contains_key(&host.name));
        let links: BTreeMap<String, Link> = reachable().map(|host| (host.name.clone(), link(host))).collect();
        let newcomers: BTreeSet<String> = reachable()
            .filter(|host| host.is_node() && scope.hosts.contains(&host.name))
            .filter(|host| survey.standing(&host.name) != Standing::Member)
            .map(|host| host.name.clone())
            .collect();
        let healthy = |host: &Host| {
            survey.live().is_some_and(|live| live.healthy.contains(&host.name))
                && !survey.join_can_resume(&host.name)
        };
        let mut planes: Vec<&Host> = reachable().filter(|host| host.roles.control_plane).collect();
        planes.sort_by_key(|host| {
            let unfinished = survey.facts[&host.name].kube.init_unfinished;
            (!healthy(host), !scope.hosts.contains(&host.name) && survey.live().is_none(), !unfinished)
        });
        let first = planes.first().map(|host| host.name.clone()).unwrap_or_default();
        // Newcomers are left out: until its cleanup, one may run the API server of a failed attempt.
        planes.retain(|host| host.name == first || survey.standing(&host.name) == Standing::Member);
        let mut etcd_hosts: Vec<&Host> = reachable().filter(|host| host.roles.etcd).collect();
        etcd_hosts.retain(|host| {
            spec.etcd.mode == crate::spec::EtcdMode::Service || planes.iter().any(|p| p.name == host.name)
        });
        etcd_hosts.sort_by_key(|host| (!survey.facts[&host.name].kube.etcd_held_a_cluster, !healthy(host)));
        let linked = |hosts: Vec<&Host>| {
            hosts.iter().map(|host| (host.name.clone(), links[&host.name].clone())).collect()
        };
        Arc::new(Self {
            cache: Cache::open(&spec.supply.proxy, scope.bundle.clone()),
            kube: Kube::new(linked(planes)),
            etcd: Etcd::new(linked(etcd_hosts)),
            id: format!("{:x}", jiff::Timestamp::now().as_millisecond()),
            credentials: OnceLock::new(),
            etcd_turn: tokio::sync::Mutex::default(),
            first,
            newcomers,
            links,
            scope,
            survey,
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.survey.spec
    }

    pub fn layout(&self) -> &Layout {
        &self.survey.layout
    }

    /// Every host that answered, in inventory order, whatever the scope.
    pub fn reachable(&self) -> impl Iterator<Item = Target<'_>> {
        self.spec().hosts.iter().filter_map(|host| self.describe(host))
    }

    /// The reachable hosts in scope.
    pub fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        self.reachable().filter(|target| self.scope.hosts.contains(target.name))
    }

    /// Targets that run a kubelet and have yet to join.
    pub fn new_nodes(&self) -> impl Iterator<Item = Target<'_>> {
        self.targets().filter(|target| self.newcomers.contains(target.name))
    }

    /// Targets that are nodes of a cluster of ours already. Those of another's are read-only.
    pub fn our_members(&self) -> impl Iterator<Item = Target<'_>> {
        self.targets()
            .filter(|target| self.is_ours() && target.host.is_node() && !self.newcomers.contains(target.name))
    }

    pub fn target(&self, name: &str) -> Result<Target<'_>, Failure> {
        let host = self.spec().host(name);
        host.and_then(|host| self.describe(host))
            .ok_or_else(|| Failure::new(format!("{name} is not reachable")))
    }

    /// We are building the cluster, or built it.
    pub fn is_ours(&self) -> bool {
        self.survey.live().is_none_or(|live| live.ours)
    }

    /// What another tool's cluster runs is not in the inventory, so its new nodes pull as their peers do.
    pub fn image_bundle(&self) -> Option<&Arc<Bundle>> {
        self.scope.bundle.as_ref().filter(|_| self.is_ours())
    }

    /// The cluster has been seen to work, so it may be carrying real load.
    pub fn in_service(&self) -> bool {
        self.survey.live().is_some_and(|live| live.in_service())
    }

    /// Hosts are joining a cluster that is in service, so nothing else may change.
    pub fn is_scale_out(&self) -> bool {
        self.in_service() && !self.newcomers.is_empty()
    }

    fn describe<'a>(&'a self, host: &'a Host) -> Option<Target<'a>> {
        let name = host.name.as_str();
        Some(Target {
            name,
            host,
            node: self.layout().node(name)?,
            facts: self.survey.facts.get(name)?,
            link: self.links.get(name)?,
        })
    }
}

impl Target<'_> {
    /// Runs a script, logging what it prints. If it fails, the failure names the cause where a rule fits.
    pub async fn act(&self, progress: &Progress, script: Script) -> Result<String, Failure> {
        succeeded(self.link.stream(script, &|line| progress.log(line)).await?)
    }

    /// Like [`Self::act`], with `pieces` as the script's input, saying now and then how much has gone.
    pub async fn upload(
        &self,
        progress: &Progress,
        what: &str,
        script: Script,
        pieces: Vec<Piece>,
    ) -> Result<(), Failure> {
        let (input, meter) = (Input::new(pieces), Meter::new(progress, format!("pushing {what}")));
        let size = input.size();
        progress.doing(format!("pushing {what} ({} MB)", size >> 20));
        // Allows for a link as slow as 100 kB/s; one that falls silent is noticed by ssh itself.
        let script = script.input(input.clone()).deadline(120 + size / 100_000);
        let mut sending = std::pin::pin!(self.act(progress, script));
        loop {
            match tokio::time::timeout(Duration::from_millis(500), &mut sending).await {
                Ok(result) => return result.map(drop),
                Err(_) if input.sent() < size => meter.update(what, input.sent(), Some(size)),
                Err(_) => {}
            }
        }
    }

    /// Like [`Self::act`], but logs nothing: for looking, and for output that is secret.
    pub async fn ask(&self, script: Script) -> Result<String, Failure> {
        succeeded(self.link.run(script).await?)
    }
}

pub fn succeeded(output: Output) -> Result<String, Failure> {
    if output.ok() {
        return Ok(output.stdout);
    }
    let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
    let last = complaint(said).unwrap_or_else(|| format!("a command ended with status {}", output.status));
    Err(explained(&last, &format!("{}\n{}", output.stdout, output.stderr)))
}

/// The last line that says what went wrong; kubeadm ends every error with advice about stack traces.
pub fn complaint(said: &str) -> Option<String> {
    let lines =
        || said.lines().rev().map(str::trim).filter(|line| !line.is_empty() && !line.contains("--v=5"));
    lines().find(|line| line.starts_with("[ERROR")).or_else(|| lines().next()).map(str::to_owned)
}

/// The cause that `evidence` shows, or else `symptom` with the end of the evidence.
pub fn explained(symptom: &str, evidence: &str) -> Failure {
    match diagnose::diagnose(evidence) {
        Some(found) => Failure::new(found.cause).id(found.id).fix(found.fix).evidence(found.evidence),
        None => {
            let unknown = diagnose::unexplained(evidence);
            Failure::new(symptom).id(unknown.id).fix(unknown.fix).evidence(unknown.evidence)
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Ssh(error) => error.into(),
            kube::Error::Failed(said) => explained(&text::tail(&said, 1).concat(), &said),
            kube::Error::Unavailable(_) => Failure::new(error.to_string())
                .id("api-unavailable")
                .fix("run `keelwright check`, which says why the API is down"),
        }
    }
}

#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    pub findings: Vec<Finding>,
    /// Each file that a step will need, with the first host to need it. All are fetched before any change.
    pub downloads: Vec<(String, Artifact)>,
}

impl Plan {
    pub fn add(&mut self, step: Step) {
        self.graph.add(step);
    }

    /// Adds a step that brings an existing member in line with the inventory. A join changes nothing
    /// else, so during one the difference is only reported.
    pub fn add_for_member(&mut self, run: &Run, step: Step) {
        if !run.is_scale_out() || step.changes.is_empty() {
            return self.add(step);
        }
        self.findings.extend(step.changes.iter().map(|change| {
            Finding::warning(
                "drift-deferred",
                format!("left for later, as hosts are joining: {}", change.summary),
            )
            .fix("run apply again once the new hosts have joined")
            .host(&step.id.host)
        }));
    }

    pub fn download(&mut self, host: &str, artifact: &Artifact) {
        if !self.downloads.iter().any(|(_, known)| known.url == artifact.url) {
            self.downloads.push((host.to_owned(), artifact.clone()));
        }
    }
}
