//! Puts everything that an install would download into one file. No host is contacted.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use indexmap::IndexSet;
use tempfile::NamedTempFile;

use super::Job;
use super::conduct::{Ending, refused};
use super::supply::fetch_all;
use crate::artifacts::bundle::{self, FileEntry, ImageEntry, Index, KubeadmTags};
use crate::artifacts::{self, Artifact, Cache, Manifest, Stored, registry};
use crate::engine::{Meter, Outcome, Status, StepId};
use crate::finding::Finding;
use crate::phases::images::Images;
use crate::phases::prepare::packages;
use crate::spec::{Arch, Component, EtcdMode, Spec};
use crate::text;

const PHASE: &str = "bundle";
/// Where the steps are shown.
const HERE: &str = "localhost";
/// Each pulls all its layers at once.
const IMAGES_AT_ONCE: usize = 3;

/// What only the hosts could tell.
pub struct Order {
    pub architectures: Vec<Arch>,
    pub static_containerd: bool,
}

/// `file` is in the folder of `output`, and takes its place only when it is whole.
pub async fn bundle(job: &Job, order: Order, file: NamedTempFile, output: PathBuf) -> Outcome {
    let result = async {
        let spec = job.begin(PHASE, &[PHASE]).map_err(|findings| refused(&findings))?.spec;
        let (index, blobs) = job.unless_stopped(gather(job, &spec, &order)).await??;
        let sha256 = write(job, &index, blobs, file, &output).await?;
        Ok(success(&index, &output, &sha256))
    };
    job.end(Box::pin(result).await)
}

fn downloads(spec: &Spec, order: &Order) -> IndexSet<Artifact> {
    use Component::{CniPlugins, Containerd, Etcd, Kubeadm, Kubectl, Kubelet, Runc};
    let mut components = vec![Containerd, Runc, CniPlugins, Kubeadm, Kubelet, Kubectl];
    components.extend((spec.etcd.mode == EtcdMode::Service).then_some(Etcd));
    let mut all = IndexSet::new();
    for &arch in &order.architectures {
        all.extend(components.iter().map(|&each| artifacts::component(spec, each, arch, false)));
        all.extend(order.static_containerd.then(|| artifacts::component(spec, Containerd, arch, true)));
    }
    all.extend(Manifest::of_pod_network(spec).into_iter().chain(Manifest::of_service_lb(spec)));
    all
}

async fn gather(job: &Job, spec: &Spec, order: &Order) -> Result<(Index, Vec<Stored>), Ending> {
    let cache = &Cache::open(&spec.supply.proxy, None);
    let progress = job.begin_step(StepId::new(HERE, PHASE, "files"));
    let wanted = downloads(spec, order);
    let wanted: Vec<&Artifact> = wanted.iter().collect();
    let mut blobs = job.unless_faults(&progress, spec, fetch_all(cache, &wanted, &progress).await)?;
    let entry = |(artifact, blob): (&&Artifact, &Stored)| FileEntry {
        id: artifact.id.clone(),
        sha256: blob.sha256.clone(),
    };
    let files: Vec<FileEntry> = wanted.iter().zip(&blobs).map(entry).collect();
    job.reporter.status(&progress.id, Status::AlreadyDone, text::count(files.len(), "file"));

    let progress = job.begin_step(StepId::new(HERE, PHASE, "images"));
    let listed = async {
        let tags = artifacts::kubeadm_tags(spec, cache).await?;
        Ok((Images::of(spec, &tags, cache).await?.for_node(true), tags))
    };
    let (names, kubeadm_tags): (_, KubeadmTags) =
        job.unless_faults(&progress, spec, vec![listed.await])?.remove(0);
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
    for (name, arch, pulled) in job.unless_faults(&progress, spec, pulled)? {
        let digests = pulled.blobs.iter().map(|blob| blob.sha256.clone()).collect();
        images.push(ImageEntry { name, arch: arch.name().to_owned(), top: pulled.top, blobs: digests });
        blobs.extend(pulled.blobs);
    }
    job.reporter.status(&progress.id, Status::AlreadyDone, text::count(images.len(), "image"));

    let packages = spec.hosts.iter().map(|host| {
        let needed = packages::needed(spec, host.roles, false);
        (host.name.clone(), needed.into_iter().map(|(_, package)| package.to_owned()).collect())
    });
    let index = Index {
        format: bundle::FORMAT,
        made_by: concat!("keelwright ", env!("CARGO_PKG_VERSION")).to_owned(),
        kubernetes: spec.version.to_string(),
        kubeadm_tags,
        files,
        images,
        packages: packages.collect(),
    };
    Ok((index, blobs))
}

async fn write(
    job: &Job,
    index: &Index,
    blobs: Vec<Stored>,
    file: NamedTempFile,
    output: &Path,
) -> Result<String, Ending> {
    let progress = job.begin_step(StepId::new(HERE, PHASE, "write"));
    let (meter, stop) = (Meter::new(&progress, "writing"), job.stop.clone());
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
            job.reporter.status(&progress.id, Status::Changed, format!("{} MB", size >> 20));
            Ok(sha256)
        }
        Err(_) if job.stop.is_cancelled() => Err(Ending::interrupted()),
        Err(error) => {
            let finding =
                Finding::error("bundle-unwritable", format!("cannot write {}: {error}", output.display()))
                    .fix("choose a folder with room to spare");
            job.reporter.failed(&progress.id, finding.clone().into());
            Err(job.refusal(&[finding]))
        }
    }
}

fn success(index: &Index, output: &Path, sha256: &str) -> Ending {
    let path = output.display().to_string();
    let (files, images) = (text::count(index.files.len(), "file"), text::count(index.images.len(), "image"));
    let message = format!("wrote {path}: Kubernetes {}, {files} and {images}", index.kubernetes);
    let mut ending = Ending::new(Outcome::Succeeded, message).next(format!("its SHA-256 is {sha256}"));
    let mut alike: BTreeMap<&Vec<String>, Vec<&String>> = BTreeMap::new();
    index.packages.iter().for_each(|(host, packages)| alike.entry(packages).or_default().push(host));
    for (packages, hosts) in alike {
        ending = ending.next(format!("{} must have the packages {}", text::list(hosts), packages.join(", ")));
    }
    ending.next(format!("keelwright apply --bundle {}", shlex::try_quote(&path).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    fn ids(vars: &str, architectures: &[Arch], static_containerd: bool) -> Vec<String> {
        let order = Order { architectures: architectures.to_vec(), static_containerd };
        let all = downloads(&fixture_with(1, 1, vars), &order);
        all.into_iter().map(|artifact| artifact.id.split('/').next().unwrap().to_owned()).collect()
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
