//! metrics-server.

use semver::Version;

use super::{Addon, Check, Error, Objects, Source};
use crate::artifacts::Upstream;
use crate::spec::{MetricsServer, Part, Spec};

const NAME: &str = "metrics-server";

impl Addon for MetricsServer {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::MetricsServer
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream = Upstream::released(NAME, "kubernetes-sigs/metrics-server", "components.yaml");
        Source::Manifest(upstream.at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        objects.find("Deployment", NAME)?["spec"]["replicas"] = self.replicas.into();
        let pod =
            objects.pod("Deployment", NAME)?.tolerate_control_planes().select_nodes(&self.node_selector);
        let mut server = pod.container(NAME)?;
        server.set_flag("metric-resolution", &self.resolution);
        server.set_flag("kubelet-preferred-address-types", &self.address_types);
        if self.insecure_tls.unwrap_or(!spec.security.signs_kubelets) {
            server.add_arg("--kubelet-insecure-tls");
        }
        Ok(())
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("registry.k8s.io/{NAME}/{NAME}:v{}", self.version))
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        vec![Check::ListsNodes("/apis/metrics.k8s.io/v1beta1/nodes")]
    }
}
