//! The steps that give hosts their certificates.

use std::collections::BTreeMap;
use std::sync::Arc;

use time::OffsetDateTime;

use super::certificates::{self, Needed};
use super::issuer::Issuer;
use super::{CERTIFICATES, members};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::Finding;
use crate::phases::{ETCD, step};
use crate::pki::{self, Role};
use crate::ssh::script;
use crate::steps::rollout::Rollout;
use crate::steps::{Plan, Run, Target};

/// A certificate that is in use and has to be replaced, which is done one host at a time.
#[derive(Clone)]
pub struct Renewal {
    issuer: Arc<Issuer>,
    needed: Needed,
}

impl Renewal {
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.needed.changes().into_iter().map(|change| change.impact(Impact::Restart))
    }

    pub async fn carry_out(&self, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
        self.issuer.supply(target.link, &self.needed, progress).await
    }
}

/// Returns, by host, the members' own certificates to replace: their restarts are the members' steps.
pub fn plan(run: &Arc<Run>, plan: &mut Plan) -> Result<BTreeMap<String, Renewal>, Finding> {
    let survey = &run.survey;
    let mut required: BTreeMap<String, Vec<pki::Wanted>> = BTreeMap::new();
    for wanted in certificates::required(survey) {
        // Another's members are read-only, and kubeadm's join brings a control plane all that it needs.
        if run.is_ours() || (wanted.role == Role::Node && run.newcomers.contains(&wanted.host)) {
            required.entry(wanted.host.clone()).or_default().push(wanted);
        }
    }
    let targets: Vec<Target> = run.targets().filter(|target| required.contains_key(target.name)).collect();
    if targets.is_empty() {
        return Ok(BTreeMap::new());
    }
    let ca = certificates::authority(survey)?;
    if ca.is_none() && !members::is_founding(survey) {
        if !run.is_ours() && targets.iter().all(|target| certificates::copies(survey, target.host).is_empty())
        {
            return Ok(BTreeMap::new());
        }
        let message = format!(
            "etcd has members, but none that answers has {}, so no certificate can be issued",
            pki::CA_CERT
        );
        return Err(Finding::error("etcd-ca-unusable", message).fix(
            "list the members in the etcd group, and put their CA and its key in that directory on one of them",
        ));
    }
    let keepers = run.reachable().filter(|target| target.host.roles.etcd);
    let keepers = keepers.map(|target| (target.name.to_owned(), target.link.clone())).collect();
    let issuer = Arc::new(Issuer::new(keepers, ca.map(str::to_owned)));

    let (mut of_members, mut rollout) = (BTreeMap::new(), Rollout::one_at_a_time());
    for target in &targets {
        let mut needed = certificates::needed(
            target.host,
            target.facts,
            &required[target.name],
            ca,
            OffsetDateTime::now_utc(),
        );
        let is_node = survey.is_member(target.name);
        let is_member = !members::is_founding(survey) && members::holds_data(survey, target.name);
        let mut in_use = |role, used: bool| {
            let flawed: Vec<_> =
                needed.flawed.extract_if(.., |(wanted, _)| used && wanted.role == role).collect();
            (!flawed.is_empty())
                .then(|| Renewal { issuer: issuer.clone(), needed: Needed { flawed, ..Needed::default() } })
        };
        of_members.extend(in_use(Role::Member, is_member).map(|renewal| (target.name.to_owned(), renewal)));
        let renewal = in_use(Role::Node, is_node);

        let reissued = needed.to_issue().any(|wanted| wanted.role == Role::Node);
        plan.add(supply(run, target, &issuer, needed));
        if !is_node {
            plan_first_copies(run, target, plan);
        } else if renewal.is_some()
            || reissued
            || !certificates::api_server_is_current(target.host, target.facts)
        {
            let step = copy(run, target, step::ETCD_CLIENT, renewal).needs(CERTIFICATES);
            plan.add_for_member(run, rollout.next(step));
        }
    }
    Ok(of_members)
}

fn supply(run: &Arc<Run>, target: &Target, issuer: &Arc<Issuer>, needed: Needed) -> Step {
    let step = Step::new(target.name, ETCD, CERTIFICATES).changes(needed.changes());
    if needed.is_empty() {
        return step;
    }
    let (run, issuer) = (run.clone(), issuer.clone());
    step.run(|progress| async move {
        issuer.supply(run.target(&progress.id.host)?.link, &needed, &progress).await?;
        Ok(Done::Changed(format!("issued {}", crate::text::count(needed.to_issue().count(), "certificate"))))
    })
}

fn plan_first_copies(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    plan.add(copy(run, target, step::ETCD_CLIENT, None).needs(CERTIFICATES).needs(step::CLEANUP));
    // kubeadm's join writes the first control plane's pair over this host's own.
    if target.host.roles.control_plane && target.name != run.first && run.is_ours() {
        plan.add(copy(run, target, "etcd-client-after-join", None).needs(step::JOIN));
    }
}

/// etcd's clients read their files for each new connection, so nothing restarts.
fn copy(run: &Arc<Run>, target: &Target, name: &'static str, renewal: Option<Renewal>) -> Step {
    let copies = certificates::copies(&run.survey, target.host);
    let step = Step::new(target.name, ETCD, name).changes(renewal.iter().flat_map(Renewal::changes));
    let Some((_, last)) = copies.last() else { return step };
    let step = step.change(format!("put this host's client certificate for etcd at {last}"));
    let run = run.clone();
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        if let Some(renewal) = &renewal {
            renewal.carry_out(&target, &progress).await?;
        }
        let paths = copies.iter().flat_map(|(from, to)| [from.as_str(), to]);
        Ok(match target.ask(script!("copy.sh").args(paths)).await?.is_empty() {
            true => Done::Already("the client certificate is in place".to_owned()),
            false => Done::Changed("put the client certificate in place".to_owned()),
        })
    })
}
