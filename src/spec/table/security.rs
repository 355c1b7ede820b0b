//! Settings of sign-in and of hardening.

use super::Step::Security;
use super::fixed;
use super::{Feed, Setting, install, live, rolling};
use crate::spec::Kind::{self, *};
use crate::spec::Spec;

const LEVEL: Kind = Choice(&["privileged", "baseline", "restricted"]);

const fn switch(name: &'static str, help: &'static str) -> Setting {
    rolling(name, Bool, help).or("false").was_unsupported()
}

fn oidc(spec: &Spec) -> bool {
    spec.security.oidc.is_some()
}

const fn level_version(name: &'static str) -> Setting {
    rolling(name, Word, "The release whose rules that level has, such as `v1.34`.").or("latest")
}

section!(
    SIGN_IN = [
        KUBE_OIDC_AUTH =
            switch("kube_oidc_auth", "People sign in with tokens from an OpenID Connect issuer.")
                .form(Security, "OIDC"),
        KUBE_OIDC_URL =
            rolling("kube_oidc_url", Word, "The issuer's https URL, exactly as its tokens spell it.")
                .form(Security, "  Issuer")
                .when(oidc),
        KUBE_OIDC_CLIENT_ID = rolling("kube_oidc_client_id", Text, "The audience that tokens must have.")
            .form(Security, "  Client id")
            .when(oidc),
        KUBE_OIDC_USERNAME_CLAIM =
            rolling("kube_oidc_username_claim", Text, "The claim with the user's name.")
                .derived("`sub`")
                .form(Security, "  User claim")
                .when(oidc),
        KUBE_OIDC_USERNAME_PREFIX =
            rolling("kube_oidc_username_prefix", Text, "What goes before it; `-` is nothing.")
                .derived("the issuer and `#`, except for `email`"),
        KUBE_OIDC_GROUPS_CLAIM = rolling("kube_oidc_groups_claim", Text, "The claim with the user's groups.")
            .form(Security, "  Groups claim")
            .when(oidc),
        KUBE_OIDC_GROUPS_PREFIX = rolling("kube_oidc_groups_prefix", Text, "What goes before each."),
        KUBE_OIDC_CA_CERT = rolling("kube_oidc_ca_cert", Lines, "The issuer's CA: PEM, or that in base64.")
            .derived("the control planes' own trust store"),
        KUBE_OIDC_CA_FILE = rolling(
            "kube_oidc_ca_file",
            Path,
            "Without that, a file with the CA that every control plane has."
        ),
        KUBE_APISERVER_USE_AUTHENTICATION_CONFIG_FILE = switch(
            "kube_apiserver_use_authentication_config_file",
            "Structured authentication, with the two settings below."
        ),
        KUBE_APISERVER_AUTHENTICATION_CONFIG_JWT = rolling(
            "kube_apiserver_authentication_config_jwt",
            Data,
            "The `jwt` list of an `AuthenticationConfiguration`."
        ),
        KUBE_APISERVER_AUTHENTICATION_CONFIG_ANONYMOUS = rolling(
            "kube_apiserver_authentication_config_anonymous",
            Map,
            "Its `anonymous`. The health endpoints always stay open."
        ),
        KUBE_API_ANONYMOUS_AUTH = rolling(
            "kube_api_anonymous_auth",
            Bool,
            "Off leaves only `/livez`, `/readyz` and `/healthz` open, which probes and load balancers need."
        )
        .or("true")
        .was_unsupported()
        .form(Security, "Anonymous access"),
        REMOVE_ANONYMOUS_ACCESS = live(
            "remove_anonymous_access",
            Bool,
            "The ConfigMap `cluster-info` cannot be read without signing in."
        )
        .or("false")
        .was_unsupported(),
        KUBE_APISERVER_SERVICE_ACCOUNT_LOOKUP =
            rolling("kube_apiserver_service_account_lookup", Bool, "A token works only while it is stored.")
                .feeds(Feed::ApiServer, "service-account-lookup"),
    ]
);

section!(
    HARDENING = [
        KUBE_ENCRYPT_SECRET_DATA = install(
            "kube_encrypt_secret_data",
            Bool,
            fixed::ENCRYPTION,
            "Encrypt Secrets in etcd, so that its disk and snapshots do not give them away."
        )
        .or("false")
        .form(Security, "Encrypt Secrets"),
        KUBERNETES_AUDIT =
            rolling("kubernetes_audit", Bool, "Write an audit log of API requests on each control plane.")
                .or("false")
                .form(Security, "Audit log"),
        AUTO_RENEW_CERTIFICATES = live(
            "auto_renew_certificates",
            Bool,
            "Renew the control plane's certificates on a timer. Otherwise they expire after a year."
        )
        .or("false")
        .form(Security, "Renew certs"),
        KUBELET_ROTATE_SERVER_CERTIFICATES = switch(
            "kubelet_rotate_server_certificates",
            "kubelets serve with certificates from the cluster's CA, which the control planes approve and check."
        )
        .form(Security, "Sign kubelets"),
        KUBE_POD_SECURITY_USE_DEFAULT =
            switch("kube_pod_security_use_default", "Pod Security levels for namespaces that set none.")
                .form(Security, "Pod Security"),
        KUBE_POD_SECURITY_DEFAULT_ENFORCE =
            rolling("kube_pod_security_default_enforce", LEVEL, "Pods beyond this level are refused.")
                .or("baseline")
                .form(Security, "  Enforce")
                .when(|spec| spec.security.pod_security.is_some()),
        KUBE_POD_SECURITY_DEFAULT_ENFORCE_VERSION = level_version("kube_pod_security_default_enforce_version"),
        KUBE_POD_SECURITY_DEFAULT_AUDIT =
            rolling("kube_pod_security_default_audit", LEVEL, "Pods beyond this level are logged.").or("restricted"),
        KUBE_POD_SECURITY_DEFAULT_AUDIT_VERSION = level_version("kube_pod_security_default_audit_version"),
        KUBE_POD_SECURITY_DEFAULT_WARN =
            rolling("kube_pod_security_default_warn", LEVEL, "Pods beyond this level get a warning.").or("restricted"),
        KUBE_POD_SECURITY_DEFAULT_WARN_VERSION = level_version("kube_pod_security_default_warn_version"),
        KUBE_POD_SECURITY_EXEMPTIONS_NAMESPACES =
            rolling("kube_pod_security_exemptions_namespaces", List, "Exempt namespaces. `kube-system` always is."),
        KUBE_POD_SECURITY_EXEMPTIONS_USERNAMES = rolling("kube_pod_security_exemptions_usernames", List, "Exempt users."),
        KUBE_POD_SECURITY_EXEMPTIONS_RUNTIME_CLASS_NAMES =
            rolling("kube_pod_security_exemptions_runtime_class_names", List, "Exempt RuntimeClasses."),
        KUBE_APISERVER_ADMISSION_CONTROL_CONFIG_FILE = switch(
            "kube_apiserver_admission_control_config_file",
            "Configure admission plugins with the two settings below."
        ),
        KUBE_APISERVER_ADMISSION_EVENT_RATE_LIMITS = rolling(
            "kube_apiserver_admission_event_rate_limits",
            Map,
            "For `EventRateLimit`: named limits, each with `type`, `qps`, `burst` and perhaps `cache_size`."
        ),
        KUBE_APISERVER_ADMISSION_PLUGINS_PODNODESELECTOR_DEFAULT_NODE_SELECTOR = rolling(
            "kube_apiserver_admission_plugins_podnodeselector_default_node_selector",
            Text,
            "For `PodNodeSelector`: the selector of namespaces that have none."
        ),
        KUBE_CONTROLLER_MANAGER_BIND_ADDRESS =
            rolling("kube_controller_manager_bind_address", Word, "Where the controller manager listens.")
                .derived("127.0.0.1")
                .feeds(Feed::ControllerManager, "bind-address"),
        KUBE_SCHEDULER_BIND_ADDRESS = rolling("kube_scheduler_bind_address", Word, "Where the scheduler listens.")
            .derived("127.0.0.1")
            .feeds(Feed::Scheduler, "bind-address"),
        KUBELET_SYSTEMD_HARDENING =
            switch("kubelet_systemd_hardening", "systemd lets kubelet talk only to the cluster's own addresses.")
                .per_host(),
        KUBELET_SECURE_ADDRESSES = rolling(
            "kubelet_secure_addresses",
            Text,
            "Addresses and CIDRs, with blanks between. The control planes, the endpoint and the pods are added."
        )
        .derived("every node")
        .per_host(),
    ]
);
