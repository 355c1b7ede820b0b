//! What one host needs, beyond the usual changes, to be like one that we set up.

use std::sync::Arc;

use super::{Conversion, RECORD};
use crate::checks::adoption::{Found, units};
use crate::engine::{Change, Done, Step};
use crate::facts::probe::Certificate;
use crate::facts::{HostFacts, StaticPod};
use crate::phases::endpoint::repoint;
use crate::phases::{PREPARE, reconfigure};
use crate::render::{api_server, containerd, kubeadm, kubelet};
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange};
use crate::steps::test_pod::Proof;
use crate::steps::{Run, Target};
use crate::{kube, text};

/// The run in which a control plane that is not converted yet has manifests of ours that may be outdated, so that
/// only the static pods that differ restart.
pub fn with_their_static_pods(Conversion { run, found, would_run, .. }: &Conversion) -> Arc<Run> {
    let mut survey = run.survey.clone();
    let cluster_file = kubeadm::cluster_file(run.spec(), run.layout());
    for (host, facts) in survey.facts.iter_mut().filter(|(_, it)| !it.digests.contains_key(kubeadm::CLUSTER))
    {
        let Some((setup, ours)) = found.setups.get(host).zip(would_run.get(host)) else { continue };
        facts.texts.insert(cluster_file.path.clone(), cluster_file.content.clone());
        for (file, rendered) in &ours.manifests {
            let manifest = setup.effective.manifests.get(file).cloned().unwrap_or_default();
            let pod = StaticPod {
                known: vec![rendered.clone(), manifest.clone()],
                manifest,
                command_lines: Vec::new(),
            };
            facts.static_pods.insert(file.trim_end_matches(".yaml").to_owned(), pod);
        }
    }
    run.continued(survey, run.scope.clone())
}

pub fn lay_out(run: &Arc<Run>, target: &Target, found: &Found) -> Step {
    let mut step = Step::new(target.name, PREPARE, "lay-out");
    let Some(setup) = found.setups.get(target.name) else { return step };
    let encryption =
        setup.pod("kube-apiserver").and_then(|pod| pod.flags().swap_remove("encryption-provider-config"));
    let encryption = encryption.filter(|path| {
        run.spec().control_plane.encryption.is_some() && !path.starts_with(api_server::ENCRYPTION_DIR)
    });
    let is_packaged =
        |(name, path): &(&String, &String)| name.starts_with("kube") && !path.starts_with("/usr/local/bin/");
    let packaged: Vec<(&String, &String)> = setup.binaries.iter().filter(is_packaged).collect();
    let drop_ins = Delta::of(target.facts, units::carried(setup));

    if let Some(alias) = setup.certificate_aliases.first() {
        step = step
            .change(format!("keep the certificates in /etc/kubernetes/pki, with {alias} as a link to it"));
    }
    if let Some(path) = &encryption {
        step = step.change(format!("copy {path} to {}", api_server::ENCRYPTION_DIR));
    }
    if !packaged.is_empty() {
        step = step.change(format!("copy {} to /usr/local/bin", text::list(packaged.iter().map(|it| it.1))));
    }
    step = step.changes(drop_ins.changes(target.facts));
    if step.changes.is_empty() {
        return step;
    }
    let binaries = packaged.into_iter().flat_map(|(name, path)| [name, path]);
    let (script, run) =
        (script!("lay_out.sh").arg(encryption.unwrap_or_default()).args(binaries), run.clone());
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        target.act(&progress, script).await?;
        drop_ins.apply(&target).await?;
        Ok(Done::Changed("laid out as Keelwright's hosts are".to_owned()))
    })
}

/// Gives the lines for the plan that the change itself does not.
pub fn adapt(conversion: &Conversion, target: &Target, change: &mut HostChange) -> Vec<Change> {
    let (run, facts) = (&conversion.run, target.facts);
    if change.kind == ChangeKind::ControlPlane {
        if !conversion.kube_proxy_changes && change.kind.unfinished(facts).is_none() {
            change.tasks.remove(reconfigure::control_plane::KUBE_PROXY);
        }
        if !has_every_name(run, facts) {
            change.tasks.insert(reconfigure::control_plane::CERTIFICATE.to_owned());
        }
        return Vec::new();
    }
    if facts.digests.contains_key(kubelet::DROP_IN) && change.kind.unfinished(facts).is_none() {
        return Vec::new();
    }
    let masks = conversion.found.setups.get(target.name).map(units::masks).unwrap_or_default();
    change.files = std::mem::take(&mut change.files).and(Delta::of(facts, masks));
    let mut flags =
        vec![format!("--hostname-override={}", target.node.name), format!("--node-ip={}", target.node.ip)];
    // Before 1.34, kubeadm's upgrade looks for it there.
    flags.extend(
        (run.spec().version.minor < 34)
            .then(|| format!("--container-runtime-endpoint={}", containerd::SOCKET)),
    );
    change.tasks.extend(["kubelet-patches".to_owned(), format!("flags={}", flags.join(","))]);
    change.proof = Proof::PodWithNetwork;
    let repointed = repoint::kubeconfigs(run, target, "", change);
    let is_new = facts.kube.kubelet_server != Some(repoint::url(run));
    [Change::new("write kubelet's configuration afresh, from the cluster's")]
        .into_iter()
        .chain(is_new.then_some(repointed))
        .collect()
}

fn has_every_name(run: &Run, facts: &HostFacts) -> bool {
    let names = api_server::names(run.spec(), run.layout());
    Certificate::from_pem(&facts.kube.api_certificate_pem)
        .is_some_and(|it| names.iter().all(|name| it.covers(name)))
}

pub fn take_over(run: &Arc<Run>, target: &Target) -> Step {
    let step = Step::new(target.name, RECORD, "take-over")
        .change("move the old tool's files to /var/backups/keelwright/before-adoption");
    let run = run.clone();
    step.run(|progress| async move {
        run.target(&progress.id.host)?.act(&progress, script!("take_over.sh").using(kube::SHELL)).await?;
        Ok(Done::Changed("the cluster's files are Keelwright's".to_owned()))
    })
}
