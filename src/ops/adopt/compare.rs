//! Reads what the cluster runs, and edits a copy of the inventory until it says the same.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::checks::adoption::{Comparison, Found, refusal};
use crate::checks::cluster;
use crate::edit::Edit;
use crate::engine::{Status, StepId};
use crate::facts::{Effective, Setup, Survey};
use crate::finding::{self, Finding};
use crate::inventory::Workspace;
use crate::ops::Session;
use crate::ops::review::review;
use crate::ops::session::AT_ONCE;
use crate::phases::PREFLIGHT;
use crate::phases::adopt::Conversion;
use crate::spec::{Field, Spec, setting};
use crate::steps::Run;

/// One edit can call for the next, as a mode does for its address. This is well beyond the longest such chain.
const ROUNDS: usize = 16;

pub struct Compared {
    /// Edited, and not saved.
    pub workspace: Workspace,
    /// The edits that it has, the named changes, and any refusal.
    pub findings: Vec<Finding>,
    /// Of no use after a refusal.
    pub conversion: Conversion,
}

pub async fn compare(session: &Session, run: &Arc<Run>) -> Result<Compared, Finding> {
    let progress = session.begin_step(StepId::new(&run.first, PREFLIGHT, "compare"));
    progress.doing("comparing what runs with the inventory");
    let compared = until_settled(session, run).await;
    session.reporter.status(&progress.id, Status::AlreadyDone, "");
    compared
}

async fn until_settled(session: &Session, run: &Arc<Run>) -> Result<Compared, Finding> {
    let live = run.survey.live().ok_or_else(|| refusal("it does not run"))?;
    let (found, mut rendered) = (read(run).await?, Rendered::default());
    let (mut workspace, mut findings) = (session.workspace.clone(), Vec::new());
    let (mut ours, mut kube_proxy_changes) = (run.survey.clone(), false);
    for round in 1..=ROUNDS {
        let reviewed = review(&workspace, &session.options);
        let (Some(inventory), Some(spec)) = (&reviewed.inventory, &reviewed.spec) else {
            findings.extend(reviewed.findings);
            break;
        };
        ours = run.survey.as_ours(spec);
        let mut comparison = Comparison::new(live, &ours, inventory, &found);
        comparison.compare_basics();
        // Half of the basics may contradict each other, and nothing can be rendered from those.
        let is_sound = reviewed.findings.iter().all(|it| !it.is_error() || it.id == "setting-unsupported");
        if comparison.is_settled() && is_sound {
            rendered.refresh(run, &ours).await?;
            comparison.compare_components(&rendered.by_host);
        }
        let is_settled = comparison.is_settled();
        kube_proxy_changes = comparison.kube_proxy_changes;
        let mut seen = comparison.findings;
        if is_settled {
            seen.extend(waivers(&workspace, spec, &reviewed.findings));
            seen.extend(
                reviewed.findings.into_iter().filter(|it| it.is_error() && it.id != "setting-unsupported"),
            );
            seen.extend(cluster::drift(&ours).into_iter().filter(Finding::is_error));
        }
        let (offered, others): (Vec<Finding>, Vec<Finding>) =
            seen.into_iter().partition(|it| it.id == "adopt-edit");
        if offered.is_empty() || finding::any_error(&others) {
            findings.extend(others);
            break;
        }
        let (before, edits) =
            (workspace.diff(), Vec::from_iter(offered.iter().flat_map(|it| it.edits.clone())));
        let is_repeated = offered.iter().all(|edit| findings.contains(edit));
        if let Err(unwritable) = workspace.apply(&edits) {
            findings.extend(offered.into_iter().chain([unwritable]));
            break;
        }
        if round == ROUNDS || is_repeated || workspace.diff() == before {
            findings.extend(offered.into_iter().map(overridden));
            break;
        }
        findings.extend(offered);
    }
    let run = run.continued(ours, run.scope.clone());
    let conversion = Conversion { run, found, would_run: rendered.by_host, kube_proxy_changes };
    Ok(Compared { workspace, findings, conversion })
}

fn overridden(edit: Finding) -> Finding {
    let finding =
        refusal(format!("this edit has no effect: {}", edit.message)).hosts(edit.hosts).at(edit.place);
    finding.fix("remove the variable that overrides it, or make that one say what runs")
}

/// What such a variable has brought about was compared like all else, so the variable has no more to say.
fn waivers(workspace: &Workspace, spec: &Spec, in_files: &[Finding]) -> Option<Finding> {
    let inventory = workspace.inventory().ok()?;
    let field = Field::new(&inventory, spec, setting::KEELWRIGHT_WAIVE, None);
    let earlier: Vec<&str> = field.effective().split(", ").filter(|id| !id.is_empty()).collect();
    let unsupported = in_files.iter().filter(|finding| finding.id == "setting-unsupported");
    // Each one's edit is the list with its own waiver at the end.
    let own = |finding: &Finding| match finding.edits.first()? {
        Edit::SetVar { value, .. } => Some(value.as_array()?.last()?.as_str()?.to_owned()),
        _ => None,
    };
    let new: Vec<String> = unsupported.filter_map(own).collect();
    let message = format!("{} gains {}, as what they have set up stays", field.name, new.join(", "));
    let edit = field.set(earlier.into_iter().chain(new.iter().map(String::as_str)).collect::<Value>());
    (!new.is_empty()).then(|| Finding::note("adopt-edit", message).fix("adopt makes this edit").edit(edit))
}

async fn read(run: &Arc<Run>) -> Result<Found, Finding> {
    let mut reading = Vec::new();
    for target in run.reachable().filter(|target| run.survey.belongs(target.host)) {
        reading.push(async move {
            let setup = Setup::read(&run.survey, target.name, target.link).await;
            setup
                .map(|setup| (target.name.to_owned(), setup))
                .map_err(|why| unreadable("its settings", &why).host(target.name))
        });
    }
    let setups = stream::iter(reading).buffer_unordered(AT_ONCE).try_collect().await?;
    let (workloads, pools) = tokio::join!(
        run.kube.list::<Value>(&["daemonsets,deployments", "--all-namespaces"]),
        run.kube.list(&["ippools.crd.projectcalico.org"]),
    );
    let workloads = workloads.map_err(|error| unreadable("its workloads", &error.to_string()))?;
    // Without Calico, the API has no such kind.
    Ok(Found { setups, objects: [workloads, pools.unwrap_or_default()].concat() })
}

fn unreadable(what: &str, why: &str) -> Finding {
    refusal(format!("{what} cannot be read: {why}"))
        .fix("`keelwright doctor` names what is wrong with the cluster")
}

/// What each node would run with. A node is asked again only when its files have changed.
#[derive(Default)]
struct Rendered {
    by_host: BTreeMap<String, Effective>,
    inputs: BTreeMap<String, Vec<String>>,
}

impl Rendered {
    async fn refresh(&mut self, run: &Run, ours: &Survey) -> Result<(), Finding> {
        let mut asking = Vec::new();
        for host in ours.spec.nodes() {
            let (Some(node), Ok(target)) = (ours.layout.node(&host.name), run.target(&host.name)) else {
                continue;
            };
            let inputs = Effective::inputs(ours, host, node);
            if self.inputs.insert(host.name.clone(), inputs.clone()).as_ref() != Some(&inputs) {
                asking.push(async move {
                    let effective = Effective::read(target.link, &inputs).await.map_err(|why| {
                        let why = format!(
                            "containerd or kubeadm refuses the files that the inventory gives: {why}"
                        );
                        refusal(why).fix("correct that setting in the inventory").host(target.name)
                    });
                    effective.map(|effective| (target.name.to_owned(), effective))
                });
            }
        }
        let answers: Vec<_> = stream::iter(asking).buffer_unordered(AT_ONCE).try_collect().await?;
        self.by_host.extend(answers);
        Ok(())
    }
}
