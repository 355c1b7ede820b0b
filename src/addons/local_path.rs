//! The local-path provisioner, whose volumes are directories on the nodes.

use semver::Version;
use serde_json::{Value, json};

use super::{Addon, Check, Error, Leftovers, Objects, OnHosts, Source, Task};
use crate::artifacts::Upstream;
use crate::spec::{LocalPath, Part, Spec};

const NAME: &str = "local-path-provisioner";

impl Addon for LocalPath {
    fn name(&self) -> &'static str {
        "the local-path provisioner"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::LocalPath
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream =
            Upstream::in_tree(NAME, "rancher/local-path-provisioner", "deploy/local-path-storage.yaml");
        Source::Manifest(upstream.at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        // Its helper pods mount the node's directory.
        let labels = &mut objects.find("Namespace", "local-path-storage")?["metadata"]["labels"];
        for mode in ["enforce", "audit", "warn"] {
            labels[format!("pod-security.kubernetes.io/{mode}")] = "privileged".into();
        }
        let class = objects.find("StorageClass", "local-path")?;
        class["reclaimPolicy"] = self.reclaim_policy.as_str().into();
        class["metadata"] = json!({
            "name": self.storage_class,
            "annotations": {"storageclass.kubernetes.io/is-default-class": self.is_default.to_string()},
        });

        let configuration = &mut objects.find("ConfigMap", "local-path-config")?["data"];
        let paths =
            json!({"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [self.root]}]});
        configuration["config.json"] = format!("{paths:#}").into();
        let mut helper: Value =
            serde_yaml::from_str(configuration["helperPod.yaml"].as_str().unwrap_or_default())
                .map_err(|error| Error::Malformed(error.to_string()))?;
        // Upstream's has no tag, and every node has this one already.
        *helper
            .pointer_mut("/spec/containers/0/image")
            .ok_or_else(|| Error::Lacks("helper pod".to_owned()))? = spec.supply.verify_image.as_str().into();
        configuration["helperPod.yaml"] = format!("{helper:#}").into();
        let configuration = configuration.clone();
        objects.pod("Deployment", NAME)?.tolerate_control_planes().restart_with(&configuration);
        Ok(())
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("docker.io/rancher/{NAME}:v{}", self.version))
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        OnHosts {
            directories: vec![self.root.clone()],
            leftovers: Leftovers {
                kept: Some((self.root.clone(), "the data of local volumes")),
                ..Leftovers::default()
            },
            ..OnHosts::default()
        }
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        const CLAIM: &str = "test";
        let with_volume =
            |what, command: &str| Check::Runs(Task { what, command: command.to_owned(), claim: Some(CLAIM) });
        vec![
            Check::Create(json!({
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": CLAIM},
                "spec": {
                    "storageClassName": self.storage_class,
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": "1Mi"}},
                },
            })),
            with_volume("a pod to write to a new volume", "echo kept >/data/test"),
            Check::FreesVolume(CLAIM),
            with_volume("a second pod to read that", "grep -x kept /data/test"),
        ]
    }
}
