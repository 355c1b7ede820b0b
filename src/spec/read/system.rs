//! Reads what the inventory asks of the hosts' operating system.

use super::Reader;
use super::items::Item;
use crate::spec::setting::*;
use crate::spec::{Kind, TimeService};

pub fn sysctls(r: &mut Reader) -> Vec<(String, String)> {
    let mut sysctls: Vec<(String, String)> = Vec::new();
    for item in Item::all(r, ADDITIONAL_SYSCTL, &["name", "value"]) {
        let (name, value) = (item.required(r, "name", Kind::Word), item.required(r, "value", Kind::Text));
        let Some((name, value)) = name.zip(value) else { continue };
        let is_plain = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        if name.contains('.') && name.split('.').all(is_plain) {
            sysctls.retain(|(earlier, _)| *earlier != name);
            sysctls.push((name, value.split_whitespace().collect::<Vec<_>>().join(" ")));
        } else {
            item.refuse(
                r,
                "name",
                &format!("{name:?} is no kernel setting"),
                "write it as `vm.max_map_count`",
            );
        }
    }
    sysctls
}

pub fn time_service(r: &mut Reader) -> Option<TimeService> {
    r.flag(NTP_ENABLED).then(|| {
        let servers = match (r.flag(NTP_MANAGE_CONFIG), r.has(NTP_SERVERS)) {
            (false, _) => Vec::new(),
            (true, true) => r.list(NTP_SERVERS),
            (true, false) => (0..4).map(|n| format!("{n}.pool.ntp.org iburst")).collect(),
        };
        TimeService { servers }
    })
}
