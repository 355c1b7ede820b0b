//! Streams a snapshot from one etcd member, with a control plane's keys, into an encrypted file.

mod needs;

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use tokio_util::io::SyncIoBridge;

use super::PREFLIGHT;
use crate::backup::{self, CONTROL_PLANE, ETCD_HOST, Encryption, Files, Index, key};
use crate::engine::{Done, Failure, Meter, Progress, Step};
use crate::facts::health::{COMPONENTS, Manifest};
use crate::facts::{Live, Record, Standing, StaticPod, version_in};
use crate::finding::Finding;
use crate::kube::etcd::with_snapshots;
use crate::render::etcd::{ENVIRONMENT_PATH, UNIT_PATH};
use crate::spec::EtcdMode;
use crate::spec::Part;
use crate::ssh::{Script, Streamed, script};
use crate::steps::run::succeeded;
use crate::steps::scratch::SNAPSHOT;
use crate::steps::{Plan, Run, Target, files};
use crate::{output, text};

pub const BACKUP: &str = "backup";
pub const ORDER: [&str; 2] = [PREFLIGHT, BACKUP];

#[derive(Clone)]
pub struct Order {
    pub output: PathBuf,
    pub encryption: Encryption,
    pub inventory: Files,
}

/// The host whose member gives the snapshot.
pub fn member(run: &Run) -> Option<Target<'_>> {
    let members = run.survey.live()?.etcd_members();
    let runs_etcd = |target: &Target| {
        target.host.roles.etcd
            && run.survey.standing(target.name) != Standing::Foreign
            && (target.facts.kube.etcd_data.is_some()
                || target.facts.listening.iter().any(|it| it.process == "etcd"))
    };
    run.reachable()
        .filter(runs_etcd)
        .min_by_key(|target| !members.iter().any(|it| it.healthy && it.is_on(target.node)))
}

pub fn plan(run: &Arc<Run>, order: Order) -> Plan {
    let mut plan = Plan::default();
    let Some(member) = member(run) else {
        let finding = Finding::error(
            "etcd-unreadable",
            "no host of the inventory that answers runs the cluster's etcd",
        );
        plan.findings.push(finding.fix("list its members in the group etcd"));
        return plan;
    };
    let summary = format!(
        "save a snapshot of etcd, and encrypt it with {}'s keys into {}",
        run.first,
        order.output.display()
    );
    let step = Step::new(member.name, BACKUP, BACKUP).change(summary);
    let run = run.clone();
    plan.add(step.run(|progress| async move {
        let stop = progress.stop.clone();
        stop.run_until_cancelled(Box::pin(back_up(&run, &progress, order)))
            .await
            .ok_or_else(Failure::interrupted)?
    }));
    plan
}

pub fn file_beside(output: &Path) -> io::Result<tempfile::NamedTempFile> {
    output::beside(output, backup::SIGNATURE, "an earlier backup")
}

pub fn unwritable(output: &Path, error: &io::Error) -> Finding {
    Finding::error("backup-unwritable", format!("cannot write {}: {error}", output.display()))
        .fix("name a new file in a directory that you may write to, with room for etcd's database")
}

async fn back_up(run: &Run, progress: &Progress, order: Order) -> Result<Done, Failure> {
    let (member, plane) = (run.target(&progress.id.host)?, run.target(&run.first)?);
    let live = run.survey.live().ok_or_else(|| Failure::new("the cluster does not run"))?;
    progress.doing("saving a snapshot");
    let taken = jiff::Timestamp::now();
    let saving = member.ask(with_snapshots(script!("save.sh")).deadline(630));
    let (said, (needs, mut files)) = tokio::try_join!(saving, read_control_plane(&plane))?;
    let [size, version, etcd_ca] = said.lines().collect::<Vec<_>>()[..] else {
        return Err(Failure::new(format!("unexpected words after the snapshot: {said}")));
    };
    let size: u64 = size.parse().unwrap_or_default();

    let mut keys: BTreeMap<String, String> =
        needs.keys.iter().map(|(name, path)| (name.to_string(), format!("{CONTROL_PLANE}{path}"))).collect();
    if let Some((directory, _)) =
        etcd_ca.rsplit_once('/').filter(|_| run.spec().etcd.mode == EtcdMode::Service)
    {
        files.extend(read_files(&member, ETCD_HOST, [directory, ENVIRONMENT_PATH, UNIT_PATH]).await?);
        keys.insert(key::ETCD_CERT.to_owned(), format!("{ETCD_HOST}{etcd_ca}"));
        keys.insert(key::ETCD_KEY.to_owned(), format!("{ETCD_HOST}{}", needs::key_beside(etcd_ca)));
    }
    files.extend(order.inventory);
    let lacking: Vec<String> =
        keys.extract_if(.., |_, file| !files.contains_key(file)).map(|(name, _)| name).collect();
    if lacking.iter().any(|name| name == key::ENCRYPTION) {
        let cause = format!(
            "{} cannot be read on {}, and without it no Secret can",
            needs.keys[key::ENCRYPTION],
            plane.name
        );
        return Err(Failure::new(cause)
            .id("backup-incomplete")
            .fix("put it back, under /etc/kubernetes; the API server needs it at its next start"));
    }
    if !lacking.is_empty() {
        let message = format!("the backup lacks {}, which no file on the hosts gave", text::list(&lacking));
        let fix = "keep them beside it: without its CAs' keys, a cluster cannot be rebuilt on blank machines";
        progress.finding(Finding::warning("backup-incomplete", message).fix(fix).host(plane.name));
    }
    let index = Index {
        taken,
        etcd: version_in(version).map(|version| version.to_string()).unwrap_or_default(),
        keys,
        mounted: needs
            .mounted
            .into_iter()
            .filter(|path| files.keys().any(|name| name.starts_with(&format!("{CONTROL_PLANE}{path}"))))
            .collect(),
        ..describe(run, live)
    };

    let cannot_write = |error: io::Error| Failure::from(unwritable(&order.output, &error));
    let file = file_beside(&order.output).map_err(cannot_write)?;
    let (writer, reader) = Streamed::pipe();
    let snapshot = BufReader::with_capacity(256 << 10, SyncIoBridge::new(reader));
    let writing = tokio::task::spawn_blocking(move || {
        backup::write(
            BufWriter::with_capacity(1 << 20, file.as_file()),
            &order.encryption,
            &index,
            &files,
            (snapshot, size),
        )?;
        file.as_file().sync_all().map(|()| file)
    });
    let meter = Meter::new(progress, "fetching and encrypting the snapshot");
    let received = |bytes: u64| meter.update("snapshot", bytes, Some(size));
    let fetching = async { succeeded(member.link.download(SNAPSHOT, writer, &received).await?) };
    let check = Script::new("check-snapshot", "use_tools_of_running_etcd; etcd_utl snapshot status \"$1\"");
    let (fetched, written, checked) =
        tokio::join!(fetching, writing, member.ask(with_snapshots(check).arg(SNAPSHOT).deadline(600)));
    let file = match written.map_err(io::Error::other).flatten() {
        Ok(file) => file,
        Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(cannot_write(error)),
        Err(error) => {
            return fetched
                .and(Err(Failure::new(format!("from {}, {error}", member.name)).id("backup-damaged")));
        }
    };
    checked?;
    file.persist(&order.output).map_err(|error| cannot_write(error.error))?;
    Ok(Done::Changed(format!(
        "wrote {}, with a checked snapshot of {} MB",
        order.output.display(),
        size >> 20
    )))
}

fn describe(run: &Run, live: &Live) -> Index {
    let mut config_maps = live.config_maps.clone();
    let record = live.record.iter().flatten().filter_map(|record| serde_json::to_string(record).ok());
    config_maps.extend(record.map(|json| (Record::NAME.to_owned(), [(Record::KEY.to_owned(), json)].into())));
    Index {
        format: Index::FORMAT,
        keelwright: env!("CARGO_PKG_VERSION").to_owned(),
        taken: jiff::Timestamp::default(),
        cluster: run.spec().name.clone(),
        kubernetes: live.version().unwrap_or_else(|| run.spec().version.clone()),
        etcd: String::new(),
        built_by_keelwright: live.ours,
        nodes: live.nodes.iter().map(|node| node.name().to_owned()).collect(),
        configuration: live.config.clone(),
        config_maps,
        pod_network: live.workloads_of(Part::PodNetwork).cloned().collect(),
        other_addons: Part::ALL[1..].iter().flat_map(|part| live.workloads_of(*part)).cloned().collect(),
        keys: BTreeMap::new(),
        mounted: Vec::new(),
    }
}

async fn read_control_plane(plane: &Target<'_>) -> Result<(needs::Needs, Files), Failure> {
    let mut manifests = Vec::new();
    for path in COMPONENTS.map(StaticPod::path) {
        manifests.push(Manifest::parse(&path, &plane.link.read(&path).await?.unwrap_or_default()));
    }
    let needs = needs::of(&manifests);
    if !needs.keys.contains_key(key::CA_CERT) {
        let cause = format!("{} on {} names no CA", manifests[0].path, plane.name);
        return Err(Failure::new(cause)
            .id("backup-incomplete")
            .fix("`keelwright doctor` checks the manifests"));
    }
    let always = ["/etc/kubernetes", "/etc/keelwright", "/var/lib/kubelet/config.yaml"];
    let paths = always.into_iter().chain(needs.keys.values().chain(&needs.mounted).map(String::as_str));
    let files = read_files(plane, CONTROL_PLANE, paths.collect::<Vec<_>>()).await?;
    Ok((needs, files))
}

async fn read_files(
    target: &Target<'_>,
    directory: &str,
    paths: impl IntoIterator<Item = &str>,
) -> Result<Files, Failure> {
    let packed = target.ask_for_secret(files::pack(paths)).await?;
    let archive = base64::engine::general_purpose::STANDARD.decode(packed).map_err(io::Error::other);
    archive
        .and_then(|archive| backup::unpack(&archive, directory))
        .map_err(|error| Failure::new(format!("the files of {} arrived damaged: {error}", target.name)))
}
