//! Puts everything that an install would download into one file. No host is contacted.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use indexmap::IndexSet;
use semver::Version;
use tempfile::NamedTempFile;

use super::ending::refused;
use super::session::fetch_all;
use super::{Ending, Session};
use crate::artifacts::bundle::{self, FileEntry, ImageEntry, Index, KubeadmTags};
use crate::artifacts::{self, Artifact, Cache, Stored, registry};
use crate::engine::{Meter, Outcome, Status, StepId};
use crate::finding::Finding;
use crate::phases::images::Images;
use crate::phases::prepare::packages::{self, Distribution};
use crate::phases::releases::{Renderer, images_in};
use crate::phases::upgrade::route::{Leg, Start};
use crate::spec::{Arch, Component, EtcdMode, Spec, versions};
use crate::{addons, text};

const PHASE: &str = "bundle";
/// Where the steps are shown.
const HERE: &str = "localhost";
/// Each pulls all its layers at once.
const IMAGES_AT_ONCE: usize = 3;

/// What only the hosts could tell.
pub struct Order {
    pub architectures: Vec<Arch>,
    pub static_containerd: bool,
    /// Also hold what an upgrade from this release passes through.
    pub upgrade_from: Option<Version>,
}

/// `file` is in the folder of `output`, and takes its place only when it is whole.
pub async fn bundle(session: &Session, order: Order, file: NamedTempFile, output: PathBuf) -> Outcome {
    let result = async {
        let spec = session.begin(PHASE, &[PHASE]).map_err(|findings| refused(&findings))?.spec;
        let (index, blobs) = session.unless_stopped(gather(session, &spec, &order)).await??;
        let sha256 = write(session, &index, blobs, file, &output).await?;
        Ok(success(&spec, &order, &index, &output, &sha256))
    };
    session.end(Box::pin(result).await)
}

pub(super) fn downloads(spec: &Spec, order: &Order) -> IndexSet<Artifact> {
    use Component::{CniPlugins, Containerd, Etcd, Kubeadm, Kubectl, Kubelet, Runc};
    let mut components = vec![Containerd, Runc, CniPlugins, Kubeadm, Kubelet, Kubectl];
    components.extend((spec.etcd.mode == EtcdMode::Service).then_some(Etcd));
    components
        .extend((spec.helm.is_installed || !addons::releases(spec).is_empty()).then_some(Component::Helm));
    let mut all = IndexSet::new();
    for &arch in &order.architectures {
        all.extend(components.iter().map(|&each| artifacts::component(spec, each, arch, false)));
        all.extend(order.static_containerd.then(|| artifacts::component(spec, Containerd, arch, true)));
    }
    all.extend(addons::manifests(spec));
    all
}

async fn legs(spec: &Spec, order: &Order, cache: &Cache) -> Result<Vec<Leg>, Finding> {
    let Some(from) = &order.upgrade_from else { return Ok(Vec::new()) };
    if *from > spec.version || from.major != 1 || !versions::KUBERNETES_MINORS.contains(&from.minor) {
        let message = format!("no upgrade leads from {from} to the inventory's {}", spec.version);
        return Err(
            Finding::error("upgrade-downgrade", message).fix("give the release that the cluster runs now")
        );
    }
    let start = Start::assumed(spec, from.clone(), &artifacts::known_tags(from).0);
    start.legs(spec, &super::upgrade::tags_of(spec, start.hops(spec, &[]), &BTreeMap::new(), cache).await?)
}

/// Each with its id, unless it is a local one, and its images.
async fn charts(spec: &Spec, cache: &Cache) -> Vec<Result<(Option<String>, Stored, Vec<String>), Finding>> {
    let (mut charts, renderer) = (Vec::new(), Renderer::new(spec, cache));
    for release in addons::releases(spec) {
        let gathered = async {
            let chart = artifacts::chart::fetch(cache, &spec.runtime, &release).await?;
            let images = renderer.images_to_bundle(&release, &chart).await?;
            Ok((artifacts::chart::id(&release), chart, images))
        };
        charts.push(gathered.await);
    }
    charts
}

async fn gather(session: &Session, spec: &Spec, order: &Order) -> Result<(Index, Vec<Stored>), Ending> {
    let progress = session.begin_step(StepId::new(HERE, PHASE, "files"));
    let shown = progress.clone();
    let cache = &Cache::open(spec, None, Some(std::sync::Arc::new(move |why| shown.doing(why))));
    let legs = session.unless_faults(&progress, spec, vec![legs(spec, order, cache).await])?.remove(0);
    let mut wanted = downloads(spec, order);
    for leg in &legs {
        let components = match (&leg.etcd_only, spec.etcd.mode) {
            (None, _) => &Component::OF_KUBERNETES[..],
            (Some(_), EtcdMode::Service) => &[Component::Etcd],
            (Some(_), EtcdMode::Stacked) => &[],
        };
        for &arch in &order.architectures {
            wanted.extend(components.iter().map(|&each| artifacts::component(&leg.spec, each, arch, false)));
        }
    }
    let wanted: Vec<&Artifact> = wanted.iter().collect();
    let mut blobs = session.unless_faults(&progress, spec, fetch_all(cache, &wanted, &progress).await)?;
    let entry = |(artifact, blob): (&&Artifact, &Stored)| FileEntry {
        id: artifact.id.clone(),
        sha256: blob.sha256.clone(),
    };
    let mut files: Vec<FileEntry> = wanted.iter().zip(&blobs).map(entry).collect();
    let mut chart_images: Vec<String> = spec
        .manifests
        .iter()
        .flat_map(|file| file.objects.iter())
        .flat_map(|(_, object)| images_in(object))
        .collect();
    let helpers = crate::addons::managed(spec).into_iter().filter_map(|addon| addon.helper_image());
    chart_images.extend(helpers.map(|image| spec.supply.redirect(&image)));
    for (id, chart, images) in session.unless_faults(&progress, spec, charts(spec, cache).await)? {
        chart_images.extend(images);
        if let Some(id) = id {
            files.push(FileEntry { id, sha256: chart.sha256.clone() });
            blobs.push(chart);
        }
    }
    session.reporter.status(&progress.id, Status::AlreadyDone, text::count(files.len(), "file"));

    let progress = session.begin_step(StepId::new(HERE, PHASE, "images"));
    let listed = async {
        let tags = artifacts::kubeadm_tags(spec, cache).await?;
        Ok((Images::of(spec, &tags, cache).await?.with(chart_images.clone()).for_node(true), tags))
    };
    let (names, kubeadm_tags): (_, KubeadmTags) =
        session.unless_faults(&progress, spec, vec![listed.await])?.remove(0);
    let names: IndexSet<_> = names.into_iter().chain(legs.iter().flat_map(|leg| leg.images(true))).collect();
    let earlier = legs.iter().filter(|leg| leg.etcd_only.is_none() && leg.spec.version != spec.version);
    let earlier_releases = earlier.map(|leg| (leg.spec.version.to_string(), leg.tags.clone())).collect();
    let meter = Meter::new(&progress, format!("pulling {}", text::count(names.len(), "image")));
    let watch = |blob: &str, done, size| meter.update(blob, done, size);
    let mut pulls = Vec::new();
    for &arch in &order.architectures {
        for name in &names {
            let pull = registry::pull(cache, &spec.runtime, (name, arch), &watch);
            pulls.push(async move { pull.await.map(|pulled| (name.to_string(), arch, pulled)) });
        }
    }
    let pulled = stream::iter(pulls).buffered(IMAGES_AT_ONCE).collect().await;
    let mut images = Vec::new();
    for (name, arch, pulled) in session.unless_faults(&progress, spec, pulled)? {
        let digests = pulled.blobs.iter().map(|blob| blob.sha256.clone()).collect();
        images.push(ImageEntry { name, arch: arch.name().to_owned(), top: pulled.top, blobs: digests });
        blobs.extend(pulled.blobs);
    }
    session.reporter.status(&progress.id, Status::AlreadyDone, text::count(images.len(), "image"));

    let packages = spec.hosts.iter().map(|host| {
        let needed = packages::needed(spec, host.roles, Distribution::Debian);
        (host.name.clone(), needed.into_iter().map(|(_, package)| package.to_owned()).collect())
    });
    let index = Index {
        format: bundle::FORMAT,
        made_by: concat!("keelwright ", env!("CARGO_PKG_VERSION")).to_owned(),
        kubernetes: spec.version.to_string(),
        kubeadm_tags,
        earlier_releases,
        files,
        images,
        chart_images: Some(chart_images),
        packages: packages.collect(),
    };
    Ok((index, blobs))
}

async fn write(
    session: &Session,
    index: &Index,
    blobs: Vec<Stored>,
    file: NamedTempFile,
    output: &Path,
) -> Result<String, Ending> {
    let progress = session.begin_step(StepId::new(HERE, PHASE, "write"));
    let (meter, stop) = (Meter::new(&progress, "writing"), session.stop.clone());
    let (index, destination) = (index.clone(), output.to_owned());
    let writing = tokio::task::spawn_blocking(move || {
        let sha256 = bundle::write(&index, &blobs, file.as_file(), |done, size| {
            meter.update("bundle", done, Some(size));
            !stop.is_cancelled()
        })?;
        // It holds no secret, and is made to be handed on.
        file.as_file().set_permissions(std::fs::Permissions::from_mode(0o644))?;
        file.as_file().sync_all()?;
        let size = file.persist(destination)?.metadata()?.len();
        Ok((sha256, size))
    });
    match writing.await.unwrap_or_else(|error| Err(std::io::Error::other(error))) {
        Ok((sha256, size)) => {
            session.reporter.status(&progress.id, Status::Changed, format!("{} MB", size >> 20));
            Ok(sha256)
        }
        Err(_) if session.stop.is_cancelled() => Err(Ending::interrupted()),
        Err(error) => {
            let finding =
                Finding::error("bundle-unwritable", format!("cannot write {}: {error}", output.display()))
                    .fix("choose a directory with room to spare");
            session.reporter.failed(&progress.id, finding.clone().into());
            Err(session.refusal(&[finding]))
        }
    }
}

fn success(spec: &Spec, order: &Order, index: &Index, output: &Path, sha256: &str) -> Ending {
    let path = output.display().to_string();
    let (files, images) = (text::count(index.files.len(), "file"), text::count(index.images.len(), "image"));
    let message = format!("wrote {path}: Kubernetes {}, {files} and {images}", index.kubernetes);
    let mut ending = Ending::new(Outcome::Succeeded, message).next(format!("its SHA-256 is {sha256}"));
    ending = prerequisites(spec).into_iter().fold(ending, Ending::next);
    let command = if order.upgrade_from.is_some() { "upgrade" } else { "apply" };
    ending.next(format!("keelwright {command} --bundle {}", shlex::try_quote(&path).unwrap_or_default()))
}

/// No host is contacted, so the packages are named for every family.
fn prerequisites(spec: &Spec) -> Vec<String> {
    let mut alike: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    for host in &spec.hosts {
        let names = |distribution| {
            let needed = packages::needed(spec, host.roles, distribution);
            needed.into_iter().map(|(_, package)| package).collect::<Vec<_>>().join(", ")
        };
        let [debian, rhel_8, rhel] =
            [Distribution::Debian, Distribution::Rhel8, Distribution::Rhel].map(names);
        let mut lists = if debian == rhel_8 {
            format!("{debian} on Debian, Ubuntu and RHEL 8; {rhel} on RHEL 9 and later")
        } else {
            format!("{debian} on Debian and Ubuntu; {rhel_8} on RHEL 8; {rhel} on RHEL 9 and later")
        };
        if host.is_node() {
            lists += ", and on RHEL 10 kernel-modules-extra for the running kernel";
        }
        alike.entry(lists).or_default().push(&host.name);
    }
    alike
        .into_iter()
        .map(|(lists, hosts)| format!("{} must have the packages {lists}", text::list(hosts)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    fn ids(vars: &str, architectures: &[Arch], static_containerd: bool) -> Vec<String> {
        let order = Order { architectures: architectures.to_vec(), static_containerd, upgrade_from: None };
        let all = downloads(&fixture_with(1, 1, vars), &order);
        all.into_iter().map(|artifact| artifact.id.split('/').next().unwrap().to_owned()).collect()
    }

    #[test]
    fn packages_are_named_for_each_family_and_conntrack_only_where_kubeadm_wants_it() {
        let old = prerequisites(&fixture_with(1, 0, "kube_version: 1.31.4")).concat();
        assert!(old.contains("iptables, conntrack, ethtool on Debian"), "{old}");
        assert!(old.contains("iptables-nft, conntrack-tools, ethtool on RHEL 9"), "{old}");
        let new = prerequisites(&fixture_with(1, 0, "kube_version: 1.32.0")).concat();
        assert!(!new.contains("conntrack") && new.contains("kernel-modules-extra"), "{new}");
    }

    #[test]
    fn only_what_the_inventory_and_the_flags_call_for_is_downloaded() {
        let programs = ["containerd", "runc", "cni-plugins", "kubeadm", "kubelet", "kubectl"];
        assert_eq!(ids("kube_network_plugin: cni", &[Arch::Amd64], false), programs);
        let more = ids("kube_network_plugin: flannel\netcd_deployment_type: host", &Arch::ALL, true);
        let each = [&programs[..], &["etcd", "containerd-static"]].concat();
        assert_eq!(more, [&each[..], &each, &["kube-flannel.yml"]].concat());
    }
}
