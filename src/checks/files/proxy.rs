//! The exceptions to the proxy, which containerd and the plugins that it starts read as Go does.

use std::net::IpAddr;

use super::Files;
use crate::finding::Finding;
use crate::spec::setting;
use crate::text;

pub fn check(files: &mut Files) {
    let spec = files.spec;
    let proxy = &spec.supply.proxy;
    if proxy.http.is_none() && proxy.https.is_none() {
        return;
    }
    let given = proxy.no_proxy.iter().flat_map(|list| list.split(',')).collect();
    let added = proxy.additional_no_proxy.iter().flat_map(|list| list.split(',')).collect();
    for (setting, entries) in [(setting::NO_PROXY, given), (setting::ADDITIONAL_NO_PROXY, added)] {
        let mut entries: Vec<&str> = entries;
        entries.retain(|entry| matches_nothing(entry.trim()));
        if !entries.is_empty() {
            let message =
                format!("{setting} has {}, which containerd matches with nothing", text::list(entries));
            let fix = "write names, `.domain` suffixes, addresses and CIDRs such as 10.0.0.0/8, with commas between";
            files.blame(Finding::warning("no-proxy-invalid", message).fix(fix), setting);
        }
    }

    let Some(list) = &proxy.no_proxy else { return };
    let api = spec.network.services.hosts().next().and_then(|ip| format!("https://{ip}").parse().ok());
    let asks_api =
        crate::addons::pod_network(spec).is_none_or(|network| network.on_hosts(spec).plugin_calls_api);
    let mut unlisted =
        proxy.additional_no_proxy.iter().filter(|entry| !list.split(',').any(|it| it == *entry));
    let message = if asks_api && api.is_some_and(|api| proxy.for_url(&api, list).is_some()) {
        format!(
            "no_proxy replaces the computed list and lacks the service CIDR {}, \
             so the CNI plugin that containerd starts will ask the proxy for the API",
            spec.network.services
        )
    } else if let Some(entry) = unlisted.next() {
        format!("no_proxy replaces the computed list, so {entry} in additional_no_proxy is not used")
    } else {
        return;
    };
    let fix = "move its entries to additional_no_proxy, which adds them to the cluster's own";
    files.blame(Finding::warning("no-proxy-incomplete", message).fix(fix), setting::NO_PROXY);
}

/// Such as `10.0.*`, `10.0.`, `10.0.0.1-9` or a URL.
fn matches_nothing(entry: &str) -> bool {
    if ["", "*"].contains(&entry) || entry.parse::<ipnet::IpNet>().is_ok() {
        return false;
    }
    let host =
        entry.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(entry, |it| it.0);
    let is_address = [entry, host].iter().any(|it| it.trim_matches(['[', ']']).parse::<IpAddr>().is_ok());
    let name = host.strip_prefix("*.").unwrap_or(host);
    let is_name =
        name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) && name.contains(char::is_alphabetic);
    !is_address && !is_name
}
