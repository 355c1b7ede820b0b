//! etcd: each member, the quorum, alarms, size and disk latency.

use std::collections::BTreeSet;

use super::control_plane::static_pod_down;
use super::kubelet::unit_fault;
use super::paths::ETCD;
use super::{Part, Symptom, size};
use crate::facts::health::{EtcdHealth, Examination, HostHealth, Source, Syncs, host_and_port};
use crate::finding::Finding;
use crate::text;

/// etcd asks for 10 ms at the 99th percentile. With a mean of one heartbeat interval, leaders are lost.
const SLOW_SYNC_MS: f64 = 100.0;
/// Less is enough where it has been so ever since etcd started.
const ALWAYS_SLOW_SYNC_MS: f64 = 25.0;
const FULL_PERCENT: u64 = 80;

pub fn is_slow(recent: Syncs, since_start: Syncs) -> bool {
    recent.mean_ms() >= SLOW_SYNC_MS || recent.mean_ms().min(since_start.mean_ms()) >= ALWAYS_SLOW_SYNC_MS
}

pub fn check(exam: &Examination) -> Vec<Symptom> {
    let mut found = Vec::new();
    for (host, health, etcd) in members(exam) {
        found.extend(
            member_fault(exam, host, health, etcd)
                .map(|symptom| symptom.breaks([Part::component(host, "etcd")])),
        );
        found.extend(room(host, etcd));
        if let Some(syncs) =
            exam.syncs.get(host).filter(|syncs| is_slow(**syncs, etcd.syncs.unwrap_or_default()))
        {
            let message = format!(
                "etcd's disk is slow: a sync of {} takes {:.0} ms on average, and should stay under 10",
                etcd.data_dir(),
                syncs.mean_ms()
            );
            let finding = Finding::warning("etcd-disk-slow", message)
                .fix("give etcd an SSD of its own, or stop what else writes there");
            found.push(Symptom::on(host, finding));
        }
    }
    found.extend(quorum(exam));
    found.extend(alarms(exam));
    found.extend(other_members(exam));
    found
}

fn members(exam: &Examination) -> impl Iterator<Item = (&str, &HostHealth, &EtcdHealth)> {
    exam.hosts().filter_map(|(host, health)| Some((host, health, health.etcd.as_ref()?)))
}

fn member_fault(exam: &Examination, host: &str, health: &HostHealth, etcd: &EtcdHealth) -> Option<Symptom> {
    let own = [Part::Machine(host.into()), Part::component(host, "etcd")];
    let (down, log) = match health.manifest("etcd") {
        Some(_) => (
            static_pod_down(exam, host, health, "etcd"),
            super::control_plane::pod_log(exam, host, health, "etcd"),
        ),
        None => (unit_fault(host, health, "etcd", "component-down"), Source::recent("etcd", "")),
    };
    if let Some(symptom) = down {
        return Some(symptom.needs(own));
    }
    let others_have_one = members(exam).any(|(_, _, other)| other.has_leader());
    let message = match &etcd.status {
        _ if etcd.cannot_be_asked() => {
            let finding =
                Finding::note("probe-untested", "etcd was not examined, as the host has no etcdctl");
            return Some(Symptom::on(host, finding));
        }
        Err(_) => "etcd runs, but does not answer",
        Ok(status) if status.leader == 0 && others_have_one => {
            "this etcd member has no leader, while the others have one"
        }
        Ok(_) => return None,
    };
    let finding = Finding::error("etcd-member-unhealthy", message)
        .fix("fix what its log says; a member that cannot recover is replaced with `keelwright remove` and `keelwright apply`");
    // One that starts without a quorum does not answer until it has one.
    let needs = own.into_iter().chain([Part::Disk(host.into()), Part::Port(host.into(), ETCD[1])]);
    let peers =
        peers(exam).into_iter().filter(|peer| !others_have_one && *peer != host).flat_map(parts_of_member);
    Some(Symptom::on(host, finding).needs(needs).needs(peers).log(host, log))
}

/// The hosts that run a member, or should.
fn peers(exam: &Examination) -> Vec<&str> {
    let is_peer = |member: &&crate::facts::health::Member| match &member.health {
        Ok(health) => health.etcd.is_some() || health.is_control_plane(),
        Err(_) => member.host.roles.etcd || member.host.roles.control_plane,
    };
    exam.members.iter().filter(is_peer).map(|member| member.host.name.as_str()).collect()
}

fn parts_of_member(host: &str) -> [Part; 3] {
    [Part::Machine(host.into()), Part::Port(host.into(), ETCD[1]), Part::component(host, "etcd")]
}

fn quorum(exam: &Examination) -> Option<Symptom> {
    let askable: Vec<_> = members(exam).filter(|(.., etcd)| !etcd.cannot_be_asked()).collect();
    if askable.is_empty() || askable.iter().any(|(.., etcd)| etcd.has_leader()) || exam.objects.is_some() {
        return None;
    }
    let answering: Vec<&str> =
        askable.iter().filter(|(.., etcd)| etcd.status.is_ok()).map(|(host, ..)| *host).collect();
    let message = match answering.len() {
        0 => "etcd has no quorum: no member answers".to_owned(),
        _ => format!(
            "etcd has no quorum, and no leader: {} of its members answer ({})",
            answering.len(),
            text::list(&answering)
        ),
    };
    let finding = Finding::error("etcd-unhealthy", message)
        .fix("bring back a majority of the members, and the ports 2380 between them, and delete no data; if they are lost for good, `keelwright restore --from-member HOST`");
    // The members that do not answer are the likelier cause.
    let mut peers = peers(exam);
    peers.sort_by_key(|peer| answering.contains(peer));
    Some(Symptom::from(finding).breaks([Part::Quorum]).needs(peers.into_iter().flat_map(parts_of_member)))
}

/// Every member repeats every alarm, with the id of the member that raised it.
fn alarms(exam: &Examination) -> Vec<Symptom> {
    let statuses =
        || members(exam).filter_map(|(host, _, etcd)| Some((host, etcd, etcd.status.as_ref().ok()?)));
    let raised: BTreeSet<&String> =
        statuses().flat_map(|(.., status)| &status.errors).filter(|error| error.contains("alarm:")).collect();
    let describe = |alarm: &String| {
        let raiser = statuses().find(|(.., status)| {
            alarm.split([':', ' ']).any(|word| word == status.header.member_id.to_string())
        });
        let (host, etcd, status) = raiser.or_else(|| statuses().next())?;
        let finding = if alarm.contains("NOSPACE") {
            let message = format!(
                "etcd has raised the alarm NOSPACE, and refuses writes: its database has {} of a quota of {}",
                size(status.db_size),
                size(etcd.quota())
            );
            Finding::error("etcd-no-space", message).fix("`etcdctl compact` and `etcdctl defrag` each member, or raise --quota-backend-bytes; then `etcdctl alarm disarm`")
        } else {
            Finding::error("etcd-corrupt", "etcd has raised the alarm CORRUPT: this member's data differs from the others'")
                .fix("replace the member with `keelwright remove` and `keelwright apply`; then `etcdctl alarm disarm`")
        };
        Some(Symptom::on(host, finding).breaks([Part::Quorum]))
    };
    raised.into_iter().filter_map(describe).collect()
}

fn room(host: &str, etcd: &EtcdHealth) -> Option<Symptom> {
    let status =
        etcd.status.as_ref().ok().filter(|status| status.db_size * 100 >= etcd.quota() * FULL_PERCENT)?;
    let message = format!(
        "etcd's database has {} of a quota of {}, and {} of it is in use",
        size(status.db_size),
        size(etcd.quota()),
        size(status.db_size_in_use)
    );
    let finding = Finding::warning("etcd-nearly-full", message).fix("`etcdctl defrag` one member at a time, or raise --quota-backend-bytes; at the quota, etcd refuses writes");
    Some(Symptom::on(host, finding).needs([Part::Quorum]))
}

/// Members that the cluster counts on, and that no host runs.
fn other_members(exam: &Examination) -> Vec<Symptom> {
    let Some((_, _, witness)) = members(exam).max_by_key(|(.., etcd)| etcd.members.len()) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for listed in &witness.members {
        let address = listed.peer_urls.first().and_then(|url| host_and_port(url)).unwrap_or_default().0;
        let member = exam.members.iter().find(|member| member.is_called(&address));
        let (label, id) = (listed.label(), listed.id);
        let removal = format!("`keelwright remove` takes it out, as does `etcdctl member remove {id:x}`");
        let finding = match member.map(|member| &member.health) {
            _ if listed.name.is_empty() || listed.learner => {
                let state = if listed.learner { "is still a learner" } else { "has never started" };
                Finding::warning(
                    "etcd-member-unhealthy",
                    format!("etcd member {label} {state}: a join did not finish"),
                )
                .fix(format!("finish the join; or {removal}"))
            }
            Some(Ok(health)) if health.etcd.is_none() => Finding::error(
                "etcd-member-unhealthy",
                format!("etcd counts on member {label}, but its host runs no etcd"),
            )
            .fix(removal),
            Some(Err(error)) if error.is_silence() => {
                let finding = Finding::warning(
                    "etcd-member-unhealthy",
                    format!("etcd member {label} could not be asked"),
                );
                finding.fix(format!("bring its host back; or {removal}"))
            }
            None if !exam.nodes().is_empty()
                && witness.flags.contains_key("listen-metrics-urls")
                && !exam.nodes().iter().any(|node| node.ip().is_some_and(|ip| ip.to_string() == address)) =>
            {
                Finding::warning(
                    "etcd-member-unhealthy",
                    format!("etcd counts on member {label} at {address}, which is no host of the cluster"),
                )
                .fix(removal)
            }
            _ => continue,
        };
        let host = member.map_or(label.as_str(), |member| &member.host.name);
        found.push(
            Symptom::on(host, finding).needs([Part::Machine(host.into()), Part::component(host, "etcd")]),
        );
    }
    found
}
