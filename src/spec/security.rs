//! Who may sign in, what is admitted, and how kubelets are protected.

use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Security {
    pub oidc: Option<Oidc>,
    /// Items of an `AuthenticationConfiguration`'s `jwt`, where the inventory asks for that file.
    pub jwt: Option<Vec<Value>>,
    /// That file's `anonymous`, where the inventory gives it.
    pub anonymous: Option<Value>,
    /// Without signing in, only the health endpoints answer.
    pub restricts_anonymous: bool,
    /// The ConfigMap `cluster-info` cannot be read without signing in.
    pub hides_cluster_info: bool,
    pub pod_security: Option<PodSecurity>,
    /// As the `EventRateLimit` plugin takes them.
    pub event_limits: Vec<Value>,
    pub default_node_selector: Option<String>,
    /// kubelets serve with certificates from the cluster's CA.
    pub signs_kubelets: bool,
}

impl Security {
    /// That file rules out the flags for OIDC.
    pub fn has_authentication_file(&self) -> bool {
        self.jwt.is_some() || self.restricts_anonymous
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Oidc {
    /// Exactly as tokens spell it.
    pub issuer: String,
    pub client_id: String,
    /// As PEM.
    pub ca: Option<String>,
    /// On the control planes, where `ca` is not given.
    pub ca_file: Option<String>,
    pub username_claim: Option<String>,
    pub username_prefix: Option<String>,
    pub groups_claim: Option<String>,
    pub groups_prefix: Option<String>,
}

/// As the `PodSecurity` plugin takes them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSecurity {
    pub defaults: Map<String, Value>,
    pub exemptions: Value,
}

/// `ntp_enabled`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeService {
    /// Each a name, and perhaps chrony's options. Without any, a service that runs is left as it is.
    pub servers: Vec<String>,
}
