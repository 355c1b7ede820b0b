//! What must hold before a restore stops anything.

use semver::Version;

use super::drift::{api_certificate, install_only};
use crate::backup::{Backup, key};
use crate::facts::health::EtcdHealth;
use crate::facts::{Survey, Survivors};
use crate::finding::{Finding, Severity};
use crate::pki;
use crate::spec::{EtcdMode, Host, setting, versions};
use crate::ssh::Fault;
use crate::text;

/// The turn of a host that a restore has begun on, which also keeps its scheduled snapshots from being deleted.
/// Its note is the host of `--from-member`, or else `-`.
pub const RESTORE_TURN: &str = "restore";

/// `--from-member` has stopped this host's member and not finished, so what the others hold may be of its making.
pub fn is_being_restored_from(survey: &Survey, host: &str) -> bool {
    survey.facts.get(host).and_then(|facts| facts.turns.get(RESTORE_TURN)).is_some_and(|note| note == host)
}

fn is_core(host: &Host) -> bool {
    host.roles.control_plane || host.roles.etcd
}

/// The control planes and etcd hosts that do not answer.
pub fn lost_hosts(survey: &Survey) -> impl Iterator<Item = &Host> {
    survey.spec.hosts.iter().filter(|host| is_core(host) && survey.unreachable.contains_key(&host.name))
}

/// Whatever the data comes from. A host that refuses our login is not lost.
pub fn restore(survey: &Survey) -> Vec<Finding> {
    let no_plane_answers = !survey.spec.control_planes().any(|host| survey.facts.contains_key(&host.name));
    let mut findings = Vec::new();
    for host in &survey.spec.hosts {
        let Some(error) = survey.unreachable.get(&host.name) else { continue };
        let is_alive = !error.is_silence() && error.fault != Fault::Refused;
        let severity =
            if is_core(host) && (is_alive || no_plane_answers) { Severity::Error } else { Severity::Warning };
        findings.push(Finding { severity, ..error.finding(host) });
    }
    for member in survey.live().iter().flat_map(|live| live.etcd_members()).filter(|member| member.healthy) {
        if !survey.layout.nodes.iter().any(|node| member.is_on(node)) {
            findings.push(still_runs(
                &member.label(),
                "is a healthy etcd member that the inventory does not list",
            ));
        }
    }
    findings
}

pub fn still_runs(name: &str, sign: &str) -> Finding {
    Finding::error("restore-member-alive", format!("{name} {sign}, so it would carry on with the old data"))
        .fix("list it in the inventory and make SSH to it work, or power it off")
}

/// `host` is to give its data to all members.
pub fn restore_from_member(survey: &Survey, host: &str) -> Option<Finding> {
    let with_data = holders_of_data(survey);
    if !with_data.contains(&host) {
        let fix = match with_data.is_empty() {
            true => "no host that answers has etcd's data: restore from a backup".to_owned(),
            false => format!("name one of {}", text::list(&with_data)),
        };
        let message = format!("{host} is not an etcd host that answers and has the cluster's data");
        return Some(Finding::error("restore-no-member", message).fix(fix));
    }
    let (live, node) = (survey.live()?, survey.layout.node(host)?);
    let is_current = live.etcd_members().iter().any(|it| it.healthy && it.is_on(node));
    (!is_current || !is_being_restored_from(survey, host)).then(|| {
        Finding::error("restore-not-needed", "etcd has its quorum, and the API answers")
            .fix("take a lost member out with `keelwright remove`; to go back in time, restore a backup or a snapshot")
    })
}

/// `members` are those that hold data, as far as they can be asked.
pub fn better_member(host: &str, members: &[(&str, EtcdHealth)]) -> Option<Finding> {
    if let Some((name, _)) = members.iter().find(|(_, etcd)| etcd.has_leader()) {
        let finding = Finding::error("restore-not-needed", format!("etcd has its quorum, as {name} shows"));
        return Some(finding.fix("`keelwright doctor` names why the API is down"));
    }
    let index = |etcd: &EtcdHealth| etcd.status.as_ref().ok().map(|status| status.raft_index);
    let own = members.iter().find(|(name, _)| *name == host).and_then(|(_, etcd)| index(etcd))?;
    let (newest, latest) = members
        .iter()
        .filter_map(|(name, etcd)| Some((name, index(etcd)?)))
        .max_by_key(|(_, index)| *index)?;
    (latest > own).then(|| {
        let message =
            format!("{newest} has {} that {host} lacks", text::count((latest - own) as usize, "later write"));
        Finding::error("restore-no-member", message).fix(format!("use --from-member {newest}"))
    })
}

pub fn holders_of_data(survey: &Survey) -> Vec<&str> {
    let has_data =
        |host: &&Host| survey.facts.get(&host.name).is_some_and(|facts| facts.kube.etcd_held_a_cluster);
    survey.spec.etcd_hosts().filter(has_data).map(|host| host.name.as_str()).collect()
}

/// For `cluster-down`: which restore fits what is left.
pub fn way_back(survey: &Survey) -> String {
    let (holders, members) = (holders_of_data(survey), survey.spec.etcd_hosts().count());
    let snapshot =
        survey.last_snapshot().map(|(host, last)| format!(", or `keelwright restore {host}:{}`", last.path));
    let from_file = format!("`keelwright restore BACKUP`{}", snapshot.unwrap_or_default());
    match holders.first() {
        None => format!("no host that answers has etcd's data; if that is lost for good, {from_file}"),
        Some(survivor) if holders.len() <= members / 2 => format!(
            "etcd's data is left only on {}; if the other members are lost for good, `keelwright restore --from-member {survivor}`",
            text::list(&holders)
        ),
        Some(_) => format!("if etcd's data is damaged, {from_file}"),
    }
}

/// `ca_pem` is that of the cluster whose data is restored, and `release` the one that wrote the data.
pub fn restore_onto(
    survey: &Survey,
    survivors: &Survivors,
    ca_pem: &str,
    release: Option<&Version>,
    backup: Option<&Backup>,
) -> Vec<Finding> {
    let mut findings = strangers(survey, ca_pem, backup);
    if !findings.is_empty() {
        return findings;
    }
    for host in &survivors.control_planes {
        let facts = &survey.facts[host];
        if let Some((release, running)) =
            release.zip(facts.control_plane_release()).filter(|(a, b)| a.minor != b.minor)
        {
            let fix = format!(
                "use data from {0}.{1}; or `keelwright reset`, set kube_version to {release}, and restore a backup onto the blank hosts",
                running.major, running.minor
            );
            findings.push(
                unfit(
                    format!("the data is from Kubernetes {release}, and the control plane runs {running}"),
                    fix,
                )
                .host(host),
            );
        }
        let expired = api_certificate(facts).filter(|finding| finding.id == "certificate-expired");
        findings.extend(expired.map(|finding| Finding { severity: Severity::Error, ..finding.host(host) }));
    }
    if survivors.control_planes.is_empty() || survivors.etcd_members.is_empty() {
        match backup {
            Some(backup) => findings.extend(rebuild(survey, survivors, backup)),
            None => findings.push(
                Finding::error(
                    "restore-needs-backup",
                    "no control plane, or no etcd host, is left with its files, and a snapshot has no keys",
                )
                .fix("restore from a file that `keelwright backup` wrote"),
            ),
        }
    }
    findings
}

fn unfit(message: String, fix: String) -> Finding {
    Finding::error("restore-version", message).fix(fix)
}

fn strangers(survey: &Survey, ca_pem: &str, backup: Option<&Backup>) -> Vec<Finding> {
    let ca_hash = crate::pki::ca_hash(ca_pem);
    let etcd_ca =
        backup.and_then(|backup| backup.key(key::ETCD_CERT).filter(|_| backup.key(key::ETCD_KEY).is_some()));
    let is_ours = match backup {
        Some(backup) => backup.index.built_by_keelwright,
        None => survey.facts.values().any(|facts| facts.kube.built_by_us),
    };
    let mut findings = Vec::new();
    for host in &survey.spec.hosts {
        let Some(facts) = survey.facts.get(&host.name) else { continue };
        let kube = &facts.kube;
        let has_other_etcd = kube.etcd_held_a_cluster
            && facts
                .etcd_files
                .get(pki::CA_CERT)
                .zip(etcd_ca)
                .is_some_and(|(own, ca)| !pki::share_a_certificate(own, ca));
        let has_other_ca =
            kube.ca_hash().is_some_and(|own| Some(own) != ca_hash) && (kube.once_worked() || kube.api_ready);
        let finding = if has_other_ca || has_other_etcd {
            Finding::error("host-in-other-cluster", "the host belongs to another cluster than the data to be restored")
                .fix("use that cluster's own backup, or blank machines; `keelwright reset` wipes a cluster that Keelwright built")
        } else if !is_ours && kube.once_worked() && facts.owned.is_empty() {
            Finding::error("cluster-not-ours", "another tool set this host up, so it is not ours to restore")
                .fix("restore a backup onto blank machines, or decrypt it with `age` and give that tool its etcd.db")
        } else {
            continue;
        };
        findings.push(finding.host(&host.name).at(host.place.clone()));
    }
    findings
}

/// The control planes, the etcd hosts, or both are set up from nothing.
fn rebuild(survey: &Survey, survivors: &Survivors, backup: &Backup) -> Vec<Finding> {
    let (spec, release) = (&survey.spec, &backup.index.kubernetes);
    let mut findings = Vec::new();
    for host in lost_hosts(survey) {
        let message = "a cluster may still run on a host that does not answer, so none is rebuilt";
        let fix = "bring the host back, or take it out of the inventory";
        findings.push(
            Finding::error("bootstrap-withheld", message).fix(fix).host(&host.name).at(host.place.clone()),
        );
    }
    let needed: &[&str] = if survivors.control_planes.is_empty() {
        &key::OF_KUBERNETES
    } else {
        &[key::ETCD_CERT, key::ETCD_KEY]
    };
    let lacking: Vec<&str> = needed.iter().copied().filter(|name| backup.key(name).is_none()).collect();
    if !lacking.is_empty() {
        let message = format!("the backup lacks {}, so no host can be rebuilt from it", text::list(lacking));
        findings.push(
            Finding::error("backup-incomplete", message)
                .fix("restore it onto hosts that still have their certificates"),
        );
    }
    if let Some(plane) = survivors.control_planes.first() {
        let known = survey.facts[plane].flags_of("kube-apiserver").swap_remove("etcd-servers");
        if spec.etcd.mode == EtcdMode::Service
            && known.is_some_and(|known| {
                known != crate::render::kubeadm::etcd_endpoints(&survey.layout).join(",")
            })
        {
            let finding = Finding::error(
                "restore-etcd-moved",
                "the API servers know etcd by other addresses than the new etcd hosts have",
            );
            findings
                .push(finding.fix("give those hosts the old addresses, or replace the control planes too"));
        }
        return findings;
    }
    if !versions::KUBERNETES_MINORS.contains(&release.minor) {
        let message = format!("the backup is from Kubernetes {release}, which this release cannot install");
        return vec![unfit(
            message,
            "decrypt it with `age`, and give its files to the tool that built the cluster".to_owned(),
        )];
    }
    for mismatch in &survey.mismatches {
        findings.push(match mismatch.setting == setting::KUBE_VERSION {
            true => {
                let message = format!(
                    "the backup is from Kubernetes {release}, and kube_version is {}",
                    survey.wanted.version
                );
                unfit(message, format!("set it to {release}, restore, and then upgrade"))
                    .at(spec.place(setting::KUBE_VERSION))
            }
            false => {
                let finding = install_only(&survey.wanted, mismatch);
                Finding { message: finding.message.replace("the running cluster", "the backup"), ..finding }
            }
        });
    }
    findings
}

/// A kubelet must not be newer than the API server.
pub fn kubelet_too_new(host: &str, kubelet: &Version, release: &Version) -> Option<Finding> {
    (kubelet.minor > release.minor).then(|| {
        let message =
            format!("the host runs kubelet {kubelet}, which is newer than the backup's Kubernetes {release}");
        unfit(message, "wipe it with `keelwright reset --limit HOST`, and it joins again".to_owned())
            .host(host)
    })
}
