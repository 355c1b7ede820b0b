//! Variables that an earlier release ignored as unsupported, against what the cluster has.

use crate::facts::{Live, Survey};
use crate::finding::Finding;
use crate::render::{kubelet, security, system};
use crate::spec::setting::*;
use crate::spec::{Part, Setting};

/// Those that this run would bring into effect.
pub fn newly_honoured(survey: &Survey) -> Vec<&'static Setting> {
    let rows = states(survey)
        .into_iter()
        .filter(|(row, is_wanted, has)| *is_wanted && !has && (row.per_host || survey.spec.is_set(row)));
    rows.map(|(row, ..)| row).collect()
}

pub fn honoured(survey: &Survey) -> Vec<Finding> {
    let spec = &survey.spec;
    let blame = |finding: Finding, row: &'static Setting| {
        finding
            .setting(row)
            .at(spec.place(row).or_else(|| spec.nodes().find(|_| row.per_host)?.place_of(row)))
    };
    let new = newly_honoured(survey).into_iter().map(|row| {
        let note = Finding::note(
            "setting-takes-effect",
            format!("{row} is set, and the cluster does not have it yet"),
        );
        blame(
            note.fix(format!("to keep it ignored, add setting-unsupported:{row} to {KEELWRIGHT_WAIVE}")),
            row,
        )
    });
    // Ignoring the others takes nothing away.
    let stays = [
        METRICS_SERVER_ENABLED,
        CERT_MANAGER_ENABLED,
        LOCAL_PATH_PROVISIONER_ENABLED,
        HELM_ENABLED,
        NTP_ENABLED,
        AUDIT_LOG_PATH,
        REMOVE_ANONYMOUS_ACCESS,
    ];
    let undone = states(survey)
        .into_iter()
        .filter(|(row, _, has)| *has && spec.ignored.contains(row) && !stays.contains(row));
    let undone = undone.map(|(row, ..)| {
        let message = format!(
            "the cluster has {row} in effect, and would lose it to the waiver of setting-unsupported"
        );
        let fix = "waive other variables one by one, as setting-unsupported:VARIABLE; or switch this one off";
        Finding::error("waiver-undoes-setting", message).fix(fix).setting(row)
    });
    let moved = spec.dns_cache().zip(survey.live()).filter(|(address, live)| {
        live.workloads_of(Part::NodeLocalDns)
            .any(|cache| !cache.to_string().contains(&format!("\"{address}\"")))
    });
    let moved = moved.map(|(address, _)| {
        let message = format!("running pods would lose DNS as the cache moves to {address}");
        let fix = "keep its address; or waive this finding, and then restart every pod";
        blame(Finding::error("dns-cache-in-use", message).fix(fix), NODELOCALDNS_IP)
    });
    new.chain(undone).chain(moved).collect()
}

/// For each: whether the spec asks for it, and whether the cluster has it from us.
fn states(survey: &Survey) -> Vec<(&'static Setting, bool, bool)> {
    let Some(live) = survey.live().filter(|live| live.ours && live.in_service()) else { return Vec::new() };
    let (spec, asked) = (&survey.spec, &survey.spec.security);
    let hosts = || survey.facts.values();
    let says = |path: &str, words: &str| {
        hosts().any(|it| it.texts.get(path).is_some_and(|text| text.contains(words)))
    };
    let has_file = |path: &str| hosts().any(|facts| facts.digests.contains_key(path));
    let has_flag =
        |flag: &str| live.api_flag(flag).is_some() && !spec.control_plane.apiserver_args.contains_key(flag);
    let has_issuer = says(security::AUTHENTICATION, "issuer:");
    let has_plugins =
        ["EventRateLimit", "PodNodeSelector"].iter().any(|name| says(security::ADMISSION, name));
    let log = spec.control_plane.audit.as_ref().map(|audit| audit.log_file.as_str());
    let keeps_time = |facts: &crate::facts::HostFacts| {
        system::TIME_SERVICES.iter().any(|unit| facts.active.contains(*unit))
    };
    let mut states = vec![
        (KUBE_OIDC_AUTH, asked.oidc.is_some(), has_flag("oidc-issuer-url") || has_issuer),
        (
            KUBE_APISERVER_USE_AUTHENTICATION_CONFIG_FILE,
            asked.jwt.is_some(),
            has_file(security::AUTHENTICATION),
        ),
        (KUBE_API_ANONYMOUS_AUTH, asked.restricts_anonymous, says(security::AUTHENTICATION, "anonymous:")),
        (REMOVE_ANONYMOUS_ACCESS, asked.hides_cluster_info, !live.shows_cluster_info),
        (
            KUBE_POD_SECURITY_USE_DEFAULT,
            asked.pod_security.is_some(),
            says(security::ADMISSION, "PodSecurity"),
        ),
        (
            KUBE_APISERVER_ADMISSION_CONTROL_CONFIG_FILE,
            !asked.event_limits.is_empty() || asked.default_node_selector.is_some(),
            has_plugins,
        ),
        (KUBELET_ROTATE_SERVER_CERTIFICATES, asked.signs_kubelets, has_flag(security::KUBELETS_CA_FLAG)),
        (
            KUBELET_SYSTEMD_HARDENING,
            spec.nodes().any(|host| host.kubelet_allowed.is_some()),
            has_file(kubelet::ADDRESS_FILTER),
        ),
        (ADDITIONAL_SYSCTL, !spec.sysctl_names.is_empty(), has_file(system::INVENTORY_SYSCTLS)),
        (NTP_ENABLED, spec.time_service.is_some(), hosts().all(keeps_time)),
        (HELM_ENABLED, spec.helm.is_installed, hosts().any(|facts| facts.versions.contains_key("helm"))),
        (
            AUDIT_LOG_PATH,
            log.is_some(),
            live.api_flag("audit-log-path").zip(log).is_some_and(|(path, log)| path.ends_with(log)),
        ),
    ];
    states.extend(addons(survey, live));
    states
}

fn addons(survey: &Survey, live: &Live) -> Vec<(&'static Setting, bool, bool)> {
    let managed = crate::addons::managed(&survey.spec);
    let state = |part: Part| {
        (
            part.setting(),
            managed.iter().any(|addon| addon.part() == part),
            live.workloads_of(part).next().is_some(),
        )
    };
    [Part::NodeLocalDns, Part::MetricsServer, Part::CertManager, Part::LocalPath].map(state).into()
}
