//! The checks of a restore that need the data, or have to ask the hosts.

use futures::future::join_all;

use crate::checks::cluster;
use crate::facts::health::HostHealth;
use crate::facts::probe::{self, Answer, Question};
use crate::facts::version_in;
use crate::finding::{self, Finding};
use crate::phases::restore::{Origin, Recovery};
use crate::spec::Host;
use crate::ssh::Script;
use crate::steps::Run;

pub fn objections(Recovery { seen, survivors, origin, ca_pem, .. }: &Recovery) -> Vec<Finding> {
    let mut findings =
        cluster::restore_onto(seen, survivors, ca_pem, origin.release(), origin.backup().map(AsRef::as_ref));
    if let Origin::Member(host) = origin
        && findings.is_empty()
        && !survivors.etcd_members.contains(host)
    {
        let finding = Finding::error(
            "restore-no-member",
            "the host has etcd's data, but not all the files to run it with",
        );
        findings.push(finding.fix("`keelwright doctor` names what is missing").host(host));
    }
    findings
}

pub fn other_clusters_snapshot(recovery: &Recovery) -> Option<Finding> {
    matches!(&recovery.origin, Origin::Snapshot { contents, .. } if !contents.has_ca).then(|| {
        Finding::error("snapshot-of-other-cluster", "the snapshot does not hold the CA of these hosts' cluster")
            .fix("use one that was saved since this cluster was installed; waive this if its ConfigMaps are encrypted")
    })
}

/// SSH may be all that is broken there.
pub async fn lost_hosts_that_run(run: &Run) -> Vec<Finding> {
    let lost: Vec<&Host> = cluster::lost_hosts(&run.survey).collect();
    let port = |host: &Host| if host.roles.etcd { 2380 } else { run.spec().control_plane.api_port };
    let address = |host: &Host| match run.layout().node(&host.name) {
        Some(node) => node.access_ip.to_string(),
        None => host.access.address.clone(),
    };
    let questions: Vec<Question> = lost.iter().map(|host| Question::Tcp(address(host), port(host))).collect();
    let Some(witness) = run.target(&run.first).ok().filter(|_| !lost.is_empty()) else { return Vec::new() };
    let answers = match probe::ask(witness.link, &questions).await {
        Ok(answers) => answers,
        Err(error) => return vec![error.finding(witness.host)],
    };
    let listening = lost.iter().zip(answers).filter(|(_, answer)| *answer == Answer::Fine);
    listening
        .map(|(host, _)| {
            let sign = format!("cannot be reached over SSH, but listens on port {}", port(host));
            cluster::still_runs(&host.name, &sign).host(&host.name)
        })
        .collect()
}

/// The API may be down for another reason than etcd.
pub async fn members_that_know_more(run: &Run, host: &str) -> Option<Finding> {
    if cluster::is_being_restored_from(&run.survey, host) {
        return None;
    }
    let asked = cluster::holders_of_data(&run.survey).into_iter().map(|name| async move {
        Some((name, HostHealth::gather(run.target(name).ok()?.link).await.ok()?.etcd?))
    });
    let members: Vec<_> = join_all(asked.collect::<Vec<_>>()).await.into_iter().flatten().collect();
    cluster::better_member(host, &members)
}

pub async fn kubelets_that_are_too_new(Recovery { run, survivors, .. }: &Recovery) -> Vec<Finding> {
    let asked = survivors.workers.iter().map(|host| async move {
        let said = run.target(host).ok()?.ask(Script::command(["kubelet", "--version"])).await.ok()?;
        cluster::kubelet_too_new(host, &version_in(&said)?, &run.spec().version)
    });
    finding::group(join_all(asked.collect::<Vec<_>>()).await.into_iter().flatten().collect())
}
