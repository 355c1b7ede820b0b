//! cert-manager.

use semver::Version;
use serde_json::json;

use super::objects::literal;
use super::{Addon, Check, Error, Objects, Source};
use crate::artifacts::Upstream;
use crate::spec::{CertManager, Part, Spec};

const NAME: &str = "cert-manager";

impl Addon for CertManager {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::CertManager
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream = Upstream::released(NAME, "cert-manager/cert-manager", "cert-manager.yaml");
        Source::Manifest(upstream.at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        for name in [NAME, "cert-manager-cainjector", "cert-manager-webhook"] {
            objects.pod("Deployment", name)?.tolerate_control_planes().select_nodes(&self.node_selector);
        }
        let mut controller = objects.pod("Deployment", NAME)?.container("cert-manager-controller")?;
        if let Some(solver) = self.helper_image() {
            controller.set_flag("acme-http01-solver-image", &spec.supply.redirect(&solver));
        }
        self.controller_args.iter().for_each(|arg| controller.add_arg(literal(arg)));
        Ok(())
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("quay.io/jetstack/cert-manager-controller:v{}", self.version))
    }

    fn helper_image(&self) -> Option<String> {
        Some(format!("quay.io/jetstack/cert-manager-acmesolver:v{}", self.version))
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &[NAME]
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        let object = |kind: &str, spec| {
            Check::Create(
                json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": {"name": "test"}, "spec": spec}),
            )
        };
        vec![
            object("Issuer", json!({"selfSigned": {}})),
            object(
                "Certificate",
                json!({"commonName": "test", "secretName": "test", "issuerRef": {"name": "test"}}),
            ),
            Check::Becomes("certificates.cert-manager.io/test", "Ready"),
        ]
    }
}
