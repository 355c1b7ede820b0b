//! Gateway API's CRDs, without a controller.

use semver::Version;
use serde_json::json;

use super::{Addon, Check, Source};
use crate::artifacts::Upstream;
use crate::spec::{GatewayApi, Part, Spec};

impl Addon for GatewayApi {
    fn name(&self) -> &'static str {
        "Gateway API"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::GatewayApi
    }

    fn source(&self, spec: &Spec) -> Source {
        let file =
            if self.channel == "standard" { "standard-install.yaml" } else { "experimental-install.yaml" };
        Source::Manifest(
            Upstream::released("gateway-api", "kubernetes-sigs/gateway-api", file).at(spec, &self.version),
        )
    }

    fn main_image(&self) -> Option<String> {
        None
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &["gateways.gateway.networking.k8s.io"]
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        vec![Check::Accepts(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": {"name": "test"},
            "spec": {"parentRefs": [{"name": "test"}], "rules": [{"backendRefs": [{"name": "test", "port": 80}]}]},
        }))]
    }
}
