//! What the steps of one run share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::delivery::Deliveries;
use super::token::Token;
use crate::artifacts::bundle::Bundle;
use crate::artifacts::{Cache, OnRetry};
use crate::engine::{Failure, Meter, Progress};
use crate::facts::{self, Cluster, HostFacts, Leaver, Standing, Survey};
use crate::kube::etcd::Etcd;
use crate::kube::{self, Kube};
use crate::spec::{EtcdMode, Host, Layout, Node, Spec, Timeouts};
use crate::ssh::{Input, JobKind, Link, Output, Script, UploadEvent};
use crate::{diagnose, text};

/// What the operator asked for.
#[derive(Clone, Default)]
pub struct Scope {
    /// The hosts that `--limit` leaves.
    pub hosts: BTreeSet<String>,
    /// The hosts on which the lock is held.
    pub locked: BTreeSet<String>,
    /// Test pods run on every node, not only on those that are new or changed.
    pub verify_all: bool,
    /// Static pods that were edited by hand are rewritten, whether or not anything else calls for it.
    pub overwrite_edits: bool,
    /// The operation installs add-ons that a cluster in service lacks, unless hosts are joining.
    pub installs_addons: bool,
    /// The cluster has just been restored, so it carries real load, and a host that joins takes over its old Node.
    pub is_restored: bool,
    /// `.keelwright/` beside the inventory.
    pub state_dir: PathBuf,
    pub bundle: Option<Arc<Bundle>>,
    /// With a place to show it, downloads wait for a site that is away.
    pub retries: Option<Progress>,
    pub rebooting: Rebooting,
}

/// The hosts that this run is rebooting, whose silence does not cost it the lock.
pub type Rebooting = Arc<std::sync::Mutex<BTreeSet<String>>>;

pub struct Run {
    pub survey: Survey,
    pub scope: Scope,
    pub cache: Cache,
    pub(super) deliveries: Deliveries,
    pub kube: Kube,
    pub etcd: Etcd,
    /// The control plane that runs `kubeadm init`, or else a healthy one. Steps that concern the
    /// whole cluster are shown on it.
    pub first: String,
    /// Nodes in scope that are not members yet, `first` among them if there is no cluster.
    pub newcomers: BTreeSet<String>,
    /// Makes the names of this run's test objects unique.
    pub id: String,
    pub token: tokio::sync::Mutex<Option<Token>>,
    /// Held by the control plane whose etcd member is joining.
    pub etcd_turn: tokio::sync::Mutex<()>,
    /// The test pod has failed on another tool's cluster, and the run has gone on without it.
    pub is_unproven: AtomicBool,
    /// Where the snapshot is that came before this run's restarts of etcd.
    pub(super) restart_snapshot: Arc<tokio::sync::OnceCell<String>>,
    /// Held while a node is cordoned, so that the nodes of a batch see each other's cordons.
    pub(super) cordon_turn: tokio::sync::Mutex<()>,
    /// A host in scope has yet to become a voter of our external etcd.
    etcd_grows: bool,
    links: BTreeMap<String, Link>,
    turns: BTreeMap<String, tokio::sync::Mutex<()>>,
}

/// One reachable host, with all that is known of it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub name: &'a str,
    pub host: &'a Host,
    pub node: &'a Node,
    pub facts: &'a HostFacts,
    pub link: &'a Link,
    /// Held by the rollout that is changing the host, so that a failure has one cause.
    pub(super) turn: &'a tokio::sync::Mutex<()>,
}

impl Run {
    pub fn new(survey: Survey, scope: Scope, link: impl Fn(&Host) -> Link) -> Arc<Self> {
        Arc::new(Self::of(survey, scope, link))
    }

    fn of(mut survey: Survey, scope: Scope, link: impl Fn(&Host) -> Link) -> Self {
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
        etcd_hosts
            .retain(|host| spec.etcd.mode == EtcdMode::Service || planes.iter().any(|p| p.name == host.name));
        etcd_hosts.sort_by_key(|host| (!survey.facts[&host.name].kube.etcd_held_a_cluster, !healthy(host)));
        let members = survey.live().filter(|live| live.ours).map_or(&[][..], |live| live.etcd_members());
        let votes =
            |node: &Node| members.iter().any(|member| member.is_at(node.access_ip) && !member.learner);
        let etcd_grows = spec.etcd.mode == EtcdMode::Service
            && !members.is_empty()
            && survey.layout.etcd_members().any(|node| scope.hosts.contains(&node.host) && !votes(node));
        let linked = |hosts: Vec<&Host>| {
            hosts.iter().map(|host| (host.name.clone(), links[&host.name].clone())).collect()
        };
        let on_retry =
            scope.retries.clone().map(|progress| -> OnRetry { Arc::new(move |why| progress.doing(why)) });
        let (kube, etcd) = (Kube::new(linked(planes)), Etcd::new(linked(etcd_hosts)));
        let cache = Cache::open(spec, scope.bundle.clone(), on_retry);
        let is_busy = !newcomers.is_empty() || etcd_grows || survey.endpoint_move().is_some();
        let live = if let Cluster::Live(live) = &survey.cluster { Some(&**live) } else { None };
        if let Some(live) = live.filter(|live| !scope.installs_addons || (live.in_service() && is_busy)) {
            facts::keep_to_what_runs(&mut survey.spec, live);
        }
        if scope.bundle.as_ref().is_some_and(|bundle| bundle.index.predates_addons()) {
            facts::leave_out_new_addons(&mut survey.spec, live);
            survey.spec.helm.is_installed = false;
        }
        Self {
            cache,
            deliveries: Deliveries::default(),
            kube,
            etcd,
            id: format!("{:x}", jiff::Timestamp::now().as_millisecond()),
            token: tokio::sync::Mutex::default(),
            etcd_turn: tokio::sync::Mutex::default(),
            restart_snapshot: Arc::default(),
            is_unproven: AtomicBool::default(),
            cordon_turn: tokio::sync::Mutex::default(),
            turns: links.keys().map(|host| (host.clone(), tokio::sync::Mutex::default())).collect(),
            first,
            newcomers,
            etcd_grows,
            links,
            scope,
            survey,
        }
    }

    /// A later part of the same run, planned from what the earlier parts will have left.
    pub fn continued(&self, survey: Survey, scope: Scope) -> Arc<Self> {
        let later = Self::of(survey, scope, |host| self.links[&host.name].clone());
        Arc::new(Self { id: self.id.clone(), restart_snapshot: self.restart_snapshot.clone(), ..later })
    }

    /// The same run, for these hosts of `survey`.
    pub fn narrowed(&self, survey: Survey, hosts: impl IntoIterator<Item = impl Into<String>>) -> Arc<Self> {
        self.continued(
            survey,
            Scope { hosts: hosts.into_iter().map(Into::into).collect(), ..self.scope.clone() },
        )
    }

    /// The same run, leaving alone the hosts that have yet to join.
    pub fn of_members(&self) -> Arc<Self> {
        let mut scope = self.scope.clone();
        scope.hosts.retain(|name| self.spec().host(name).is_some_and(|host| self.survey.belongs(host)));
        self.continued(self.survey.clone(), scope)
    }

    /// The run as it will be once `leavers` have gone.
    pub fn without(&self, leavers: &[Leaver]) -> Arc<Self> {
        Self::new(self.survey.without(leavers), self.scope.clone(), |host| self.links[&host.name].clone())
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
        let hosts = self.spec().hosts.iter().filter(|host| self.newcomers.contains(&host.name));
        hosts.filter_map(|host| self.describe(host))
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
        self.survey.live().is_some_and(|live| live.in_service() || self.scope.is_restored)
    }

    /// Hosts are joining a cluster that is in service, so nothing else may change.
    pub fn is_scale_out(&self) -> bool {
        self.in_service() && (!self.newcomers.is_empty() || self.etcd_grows)
    }

    fn describe<'a>(&'a self, host: &'a Host) -> Option<Target<'a>> {
        let name = host.name.as_str();
        Some(Target {
            name,
            host,
            node: self.layout().node(name)?,
            facts: self.survey.facts.get(name)?,
            link: self.links.get(name)?,
            turn: self.turns.get(name)?,
        })
    }
}

impl<'a> Target<'a> {
    /// The same host, where its node is known better than the survey knew it.
    pub fn as_node(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    /// Runs a script, logging what it prints. If it fails, the failure names the cause where a rule fits.
    /// Like its step, the script must be safe to repeat.
    pub async fn act(&self, progress: &Progress, script: Script) -> Result<String, Failure> {
        succeeded(self.link.stream(script.repeatable(), &|line| progress.log(line)).await?)
    }

    /// The same for a command that outlives our connection; see [`Link::job`].
    pub async fn job(
        &self,
        progress: &Progress,
        kind: JobKind,
        command: &[String],
    ) -> Result<String, Failure> {
        succeeded(self.link.job(kind, command, &|line| progress.log(line)).await?)
    }

    /// Runs a script that receives `input`, saying now and then how much has gone.
    pub async fn upload(
        &self,
        progress: &Progress,
        what: &str,
        script: Script,
        input: Input,
    ) -> Result<(), Failure> {
        // It resumes, so the operator's stop need not wait.
        let upload = progress.stop.run_until_cancelled(self.push(progress, what, (script, input), &|_| {}));
        succeeded(upload.await.ok_or_else(Failure::interrupted)??).map(drop)
    }

    pub(super) async fn push(
        &self,
        progress: &Progress,
        what: &str,
        (script, input): (Script, Input),
        watch: &(dyn Fn(&UploadEvent) + Sync),
    ) -> Result<Output, Failure> {
        let meter = Meter::new(progress, format!("pushing {what}"));
        progress.doing(format!("pushing {what} ({} MB)", input.size() >> 20));
        let show = |event: UploadEvent| {
            watch(&event);
            match event {
                UploadEvent::Sent(sent, size) if sent < size => meter.update(what, sent, Some(size)),
                UploadEvent::Sent(..) | UploadEvent::Printed(_) => {}
                UploadEvent::Line(line) => progress.doing(format!("pushing {what}: {line}")),
            }
        };
        Ok(self.link.upload(script, input, &show).await?)
    }

    /// Like [`Self::act`], but logs nothing: for looking.
    pub async fn ask(&self, script: Script) -> Result<String, Failure> {
        succeeded(self.link.run(script.repeatable()).await?)
    }

    /// For a script that prints keys or Secrets, which must not become a failure's evidence.
    pub async fn ask_for_secret(&self, script: Script) -> Result<String, Failure> {
        let mut output = self.link.run(script.repeatable()).await?;
        if !output.ok() {
            output.stdout.clear();
        }
        succeeded(output)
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
    let telling = || lines().find(|line| !diagnose::is_noise(line)).or_else(|| lines().next());
    lines().find(|line| line.starts_with("[ERROR")).or_else(telling).map(str::to_owned)
}

/// The cause that `evidence` shows, or else `symptom` with the end of the evidence.
pub fn explained(symptom: &str, evidence: &str) -> Failure {
    match diagnose::diagnose(evidence) {
        Some(found) => Failure::new(found.cause).id(found.id).fix(found.fix).evidence(found.evidence),
        None => {
            let unknown = diagnose::unexplained(evidence);
            Failure::new(diagnose::headline(symptom))
                .id(unknown.id)
                .fix(unknown.fix)
                .evidence(unknown.evidence)
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Ssh(error) => error.into(),
            kube::Error::Failed(said) => explained(&text::tail(&said, 1).concat(), &said),
            kube::Error::Unavailable(_) => {
                Failure::new(error.to_string()).id("api-unavailable").fix(format!(
                    "run `keelwright check`, which says why the API is down; {}",
                    Timeouts::HOW_TO_ALLOW_MORE
                ))
            }
        }
    }
}
