//! Hardening that contradicts itself, or the rest of the inventory.

use super::Files;
use crate::finding::Finding;
use crate::render::kernel;
use crate::spec::{Spec, setting};

fn admits_with(spec: &Spec, plugin: &str) -> bool {
    let plugins = spec.control_plane.apiserver_args.get("enable-admission-plugins");
    plugins.is_some_and(|plugins| plugins.split(',').any(|it| it == plugin))
}

/// Only a warning, as the site may have a registry too.
pub fn pulls_despite_a_bundle(spec: &Spec) -> Option<Finding> {
    let row = setting::KUBE_APISERVER_ENABLE_ADMISSION_PLUGINS;
    admits_with(spec, "AlwaysPullImages").then(|| {
        let message =
            "with AlwaysPullImages, no pod starts from the bundle's images unless a registry has them too";
        let fix = "remove that plugin, or give the nodes a registry mirror";
        Finding::warning("bundle-always-pulls", message).fix(fix).setting(row).at(spec.place(row))
    })
}

pub fn check(files: &mut Files) {
    let (spec, flags) = (files.spec, &files.spec.control_plane.apiserver_args);
    let is_configured =
        !spec.security.event_limits.is_empty() || flags.contains_key("admission-control-config-file");
    if admits_with(spec, "EventRateLimit")
        && !is_configured
        && !files.refused(setting::KUBE_APISERVER_ADMISSION_EVENT_RATE_LIMITS)
    {
        let fix = "set kube_apiserver_admission_control_config_file, and kube_apiserver_admission_event_rate_limits";
        let finding = Finding::error(
            "settings-contradict",
            "with EventRateLimit and no limits, the API server does not start",
        );
        files.blame(finding.fix(fix), setting::KUBE_APISERVER_ENABLE_ADMISSION_PLUGINS);
    }
    let clashes = |flag: &&String| {
        (flag.starts_with("oidc-") && spec.security.has_authentication_file())
            || (*flag == "anonymous-auth" && spec.security.restricts_anonymous)
    };
    if let Some(flag) = flags.keys().find(clashes) {
        let message = format!("the API server takes no --{flag} beside its authentication file");
        let fix = "remove the flag, and use kube_oidc_auth or kube_api_anonymous_auth";
        files.blame(
            Finding::error("settings-contradict", message).fix(fix),
            setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS,
        );
    }
    let ours = crate::render::security::arguments(spec);
    for (flag, _) in ours.iter().filter(|(flag, path)| flags.get(*flag).is_some_and(|given| given != path)) {
        let message = format!("the extra flag {flag} outranks the variables for it, which have no effect");
        let finding = Finding::warning("setting-twice", message).fix("remove the flag, or those variables");
        files.blame(finding, setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS);
    }
    let is_only_a_name =
        spec.endpoint.address.is_none() && spec.endpoint.mode == crate::spec::EndpointMode::External;
    for host in spec.nodes() {
        if is_only_a_name && host.kubelet_allowed.as_ref().is_some_and(Vec::is_empty) {
            let message = "kubelet may call only known addresses, and the endpoint is only a name";
            let fix = "list the load balancer's addresses and the nodes' in kubelet_secure_addresses";
            files.blame_host(
                Finding::error("settings-contradict", message).fix(fix),
                host,
                setting::KUBELET_SYSTEMD_HARDENING,
            );
        }
        for (name, value) in &host.sysctls {
            let mut needed = kernel::NETWORK.iter().chain(&kernel::KUBELET);
            if let Some((_, needed)) =
                needed.find(|(key, needed)| key == name && needed.to_string() != *value)
            {
                let message =
                    format!("additional_sysctl sets {name} to {value}, but Kubernetes needs {needed}");
                files.blame_host(
                    Finding::error("settings-contradict", message).fix("remove it"),
                    host,
                    setting::ADDITIONAL_SYSCTL,
                );
            }
        }
    }
}
