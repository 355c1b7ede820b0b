//! Brings a cluster back from one snapshot: on the hosts that are left, or on a first new one.

mod data;
pub mod drill;
mod nodes;
mod origin;

use std::sync::Arc;

pub use data::tidy;
pub use origin::Origin;

use super::etcd::restored;
use super::{ADDONS, BOOTSTRAP, ENDPOINT, ETCD, JOIN, PREFLIGHT, PREPARE, TOKEN, VERIFY, bootstrap, step};
use crate::backup::key;
use crate::engine::{Done, Failure, Step};
use crate::facts::{Cluster, Survey, Survivors};
use crate::pki::Pair;
use crate::secret::Secret;
use crate::spec::EtcdMode;
use crate::steps::{Plan, Run, Target, files, turns};

pub const RESTORE: &str = "restore";
/// The turn of a seed, which looks like a survivor before it has all that `apply` gives a control plane.
pub const SEED_TURN: &str = "restore-seed";
pub const ORDER: [&str; 10] =
    [PREFLIGHT, PREPARE, ETCD, ENDPOINT, RESTORE, BOOTSTRAP, TOKEN, JOIN, ADDONS, VERIFY];

/// Revisions a millisecond. Each restore begins at the time of day, so that no client can have seen a later revision,
/// even after an earlier restore. They all list afresh, as the revisions before it count as compacted.
const REVISION_RATE: i64 = 10;

pub struct Recovery {
    /// Its `first` is a control plane that is left, or else the seed.
    pub run: Arc<Run>,
    /// The hosts as they are. In a rebuild, the run's survey takes whatever is on them for an unfinished install.
    pub seen: Survey,
    pub survivors: Survivors,
    pub origin: Origin,
    /// Of the cluster whose data it is.
    pub ca_pem: String,
    /// The hosts' endpoint is the one that the inventory gives.
    has_planned_endpoint: bool,
    revision: i64,
}

impl Recovery {
    /// `ca_pem` is that of the control planes, for data that comes without one.
    pub fn new(run: &Run, origin: Origin, ca_pem: &str) -> Arc<Self> {
        let (mut survey, ca_pem) = match origin.backup() {
            Some(backup) => {
                (run.survey.with_settings_of(backup), backup.key(key::CA_CERT).unwrap_or_default().to_owned())
            }
            None => (run.survey.clone(), ca_pem.to_owned()),
        };
        let survivors = Survivors::of(&survey, &ca_pem);
        for node in
            survey.layout.nodes.iter_mut().filter(|node| survivors.nodes().any(|host| *host == node.host))
        {
            node.name = survey.facts[&node.host].kube.node_name().unwrap_or(node.name.clone());
        }
        let planned = survey.layout.endpoint();
        if let Some(endpoint) =
            survivors.control_planes.first().and_then(|host| survey.facts[host].configured_endpoint())
        {
            (survey.layout.endpoint_host, survey.layout.endpoint_port) = endpoint;
        }
        let has_planned_endpoint = survey.layout.endpoint() == planned;
        let seen = survey.clone();
        let run = if survivors.control_planes.is_empty() {
            let seed = survey
                .spec
                .control_planes()
                .map(|host| host.name.clone())
                .find(|host| survey.facts.contains_key(host));
            run.narrowed(as_new(survey, &survivors), seed)
        } else {
            survey.cluster = Cluster::Down { witnesses: Vec::new(), why: String::new() };
            run.narrowed(survey, &survivors.control_planes)
        };
        let revision = jiff::Timestamp::now().as_millisecond() * REVISION_RATE;
        Arc::new(Self { run, seen, survivors, origin, ca_pem, has_planned_endpoint, revision })
    }

    /// The blank host that becomes the first control plane, where none is left.
    pub fn seed(&self) -> Option<&str> {
        self.survivors.control_planes.is_empty().then_some(&self.run.first)
    }

    /// The hosts of the restored etcd. Any other joins it later.
    pub fn members(&self) -> Vec<&str> {
        match (self.survivors.etcd_members.is_empty(), self.run.spec().etcd.mode) {
            (false, _) => self.survivors.etcd_members.iter().map(String::as_str).collect(),
            (true, EtcdMode::Stacked) => self.seed().into_iter().collect(),
            (true, EtcdMode::Service) => {
                self.run.spec().etcd_hosts().map(|host| host.name.as_str()).collect()
            }
        }
    }

    /// The members, and the control planes that start with them.
    pub fn core(&self) -> Vec<Target<'_>> {
        let members = self.members();
        self.run
            .reachable()
            .filter(|it| members.contains(&it.name) || self.run.scope.hosts.contains(it.name))
            .collect()
    }

    /// Every host that answers and has to be set up again, as if for an install.
    pub fn of_others(&self) -> Arc<Run> {
        self.as_install(self.survivors.others(&self.run.survey))
    }

    /// Those of them that have to be prepared before the cluster can run.
    pub fn of_new_core(&self) -> Arc<Run> {
        let is_new = |it: &Target| {
            let is_left =
                self.survivors.nodes().chain(&self.survivors.etcd_members).any(|host| host == it.name);
            !is_left || self.seed() == Some(it.name)
        };
        self.as_install(self.core().into_iter().filter(is_new).map(|it| it.name))
    }

    fn as_install(&self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Arc<Run> {
        self.run.narrowed(as_new(self.run.survey.clone(), &self.survivors), hosts)
    }

    /// All but the preparation of [`Self::of_new_core`].
    pub fn plan(self: &Arc<Self>, plan: &mut Plan) {
        self.plan_cleanup(plan);
        self.plan_external_etcd(plan);
        data::plan(self, plan);
        if let Some(seed) = self.seed() {
            super::endpoint::plan(&self.run, plan);
            plan.add(self.configuration(seed));
            plan.add(
                bootstrap::over_restored_data(&self.run).needs_all(data::SWAP).needs_all(data::START_ETCD),
            );
            super::reconfigure::plan(&self.run, plan);
        }
        nodes::plan(self, plan);
    }

    /// A control plane that is half there may still run an API server or an etcd with the old data.
    fn plan_cleanup(&self, plan: &mut Plan) {
        let planes = self.run.spec().control_planes().map(|host| &host.name);
        let mut part = Plan::default();
        super::cleanup::plan(
            &self.as_install(planes.filter(|host| !self.survivors.control_planes.contains(host))),
            &mut part,
        );
        let is_in_place = self.seed().is_none() && !self.survivors.etcd_members.is_empty();
        for step in part.graph.steps {
            plan.add(if is_in_place { step.needs_all(data::UNPACK) } else { step });
        }
    }

    fn plan_external_etcd(&self, plan: &mut Plan) {
        if self.run.spec().etcd.mode == EtcdMode::Stacked {
            return;
        }
        let run = self.as_install(self.seed());
        if !self.survivors.etcd_members.is_empty() {
            return restored::plan_certificates(&run, plan);
        }
        let pair = self.origin.backup().and_then(|backup| {
            Some(Pair {
                cert: backup.key(key::ETCD_CERT)?.to_owned(),
                key: Secret::new(backup.key(key::ETCD_KEY)?),
            })
        });
        restored::plan_new_members(&run, pair, plan);
    }

    /// What the inventory gives outranks the backup's copy of it.
    fn configuration(&self, seed: &str) -> Step {
        let step = Step::new(seed, RESTORE, data::CONFIGURATION)
            .change("write kubeadm's configuration, and the files that the control plane mounts");
        let (run, backup) = (self.run.clone(), self.origin.backup().cloned());
        step.needs(step::CLEANUP).needs_each(step::PREPARED).run(|progress| async move {
            let target = run.target(&progress.id.host)?;
            turns::record(&target, SEED_TURN, "begun").await?;
            let mounted = backup.map(|backup| backup.mounted()).transpose();
            let mounted = mounted.map_err(|error| {
                Failure::new(format!("the backup has a file that cannot be put in place: {error}"))
            })?;
            target.act(&progress, files::unpack(crate::render::base64(mounted.unwrap_or_default()))).await?;
            target.put(bootstrap::configuration(&run, &target)).await?;
            Ok(Done::Changed("wrote the configuration".to_owned()))
        })
    }
}

/// Should they come back with the old data, no balancer and no API server must ask them. `run` does not list them.
pub fn plan_without_lost_hosts(run: &Arc<Run>, plan: &mut Plan) {
    super::endpoint::haproxy::plan(run, plan, true);
    if run.spec().etcd.mode == EtcdMode::Service {
        super::reconfigure::plan_control_planes(run, plan);
    }
}

/// No cluster, and whatever the other nodes hold of it is an install that did not finish.
fn as_new(mut survey: Survey, survivors: &Survivors) -> Survey {
    survey.cluster = Cluster::Absent;
    for host in survey.spec.nodes().filter(|host| !survivors.nodes().any(|name| *name == host.name)) {
        if let Some(kube) = survey.facts.get_mut(&host.name).map(|facts| &mut facts.kube) {
            (kube.init_unfinished, kube.etcd_held_a_cluster) = (kube.touched(), false);
        }
    }
    survey
}
