//! Which live probes the form calls for, and what their answers mean for a field.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use super::{App, Step, Tone, Typed};
use crate::edit::Edit;
use crate::facts::Standing;
use crate::finding::{Finding, Severity};
use crate::spec::{EndpointMode, Field, Host, SOURCE_KIND, Setting, local_file, setting};
use crate::text;

const NAME: &Setting = setting::APISERVER_LOADBALANCER_DOMAIN_NAME;

/// Equal probes have equal answers, so an answer to an outdated one finds no taker.
#[derive(Clone, Debug, PartialEq)]
pub enum Probe {
    /// Does this machine resolve the endpoint's name, and to that address?
    Name { name: String, address: Option<IpAddr> },
    /// Is the VIP free, as the host `from` sees it?
    Free { address: IpAddr, setting: &'static Setting, from: String },
    /// Is this file on this machine fit for its setting?
    File { path: PathBuf, setting: &'static Setting },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub tone: Tone,
    pub word: &'static str,
    pub finding: Option<Finding>,
}

impl Probe {
    pub fn setting(&self) -> &'static Setting {
        match self {
            Self::Name { .. } => NAME,
            Self::Free { setting, .. } | Self::File { setting, .. } => setting,
        }
    }

    /// `fault` is a word or two, and the finding's words.
    pub fn judge_file(&self, fault: Option<(&'static str, Finding)>) -> Verdict {
        match fault {
            None => Verdict { tone: Tone::Good, word: "", finding: None },
            Some((word, finding)) => {
                Verdict { tone: Tone::Error, word, finding: Some(finding.setting(self.setting())) }
            }
        }
    }

    /// `found` holds what the name resolves to, or who answers at the VIP; `None` if nobody could say.
    pub fn judge(&self, found: Option<&[IpAddr]>) -> Verdict {
        let plain = |tone, word| Verdict { tone, word, finding: None };
        let failed = |word, finding: Finding| Verdict {
            tone: Tone::Error,
            word,
            finding: Some(finding.setting(self.setting())),
        };
        match (self, found) {
            (_, None) | (Self::File { .. }, _) => plain(Tone::Unknown, "no answer"),
            (Self::Free { .. }, Some([])) => plain(Tone::Good, "free"),
            (Self::Free { address, from, .. }, Some(_)) => {
                let message = format!("something already answers at {address}, as seen from {from}");
                failed("in use", Finding::error("vip-in-use", message).fix("choose a free address"))
            }
            (Self::Name { name, address }, Some([])) => {
                let target = address.map_or("the endpoint".to_owned(), |address| address.to_string());
                let finding =
                    Finding::error("endpoint-unresolved", format!("{name} does not resolve on this machine"))
                        .fix(format!(
                            "add a DNS record for {target}, or write it to /etc/hosts on the nodes"
                        ));
                failed("unresolved", finding.edit(Edit::set(setting::KEELWRIGHT_WRITE_HOSTS_FILE, true)))
            }
            (Self::Name { name, address: Some(address) }, Some(found)) if !found.contains(address) => {
                let found = text::list(found.iter().map(IpAddr::to_string));
                let finding = Finding::error(
                    "endpoint-resolves-elsewhere",
                    format!("{name} resolves to {found}, not to {address}"),
                );
                failed("elsewhere", finding.fix("correct the DNS record, or the address"))
            }
            (Self::Name { .. }, Some(_)) => plain(Tone::Good, "resolves"),
        }
    }
}

impl App {
    pub fn wanted_probes(&self) -> Vec<Probe> {
        let spec = self.document.spec();
        let name = spec
            .endpoint
            .name
            .clone()
            .filter(|_| !spec.endpoint.write_hosts_file && self.live.cluster.is_none());
        let name = name.filter(|_| spec.endpoint.mode != EndpointMode::Localhost);
        let name = name.map(|name| Probe::Name { name, address: spec.endpoint.address });
        // Only over a connection that is there already: a half-typed address or login opens none.
        let reached = |host: &&Host| {
            self.live
                .hosts
                .get(&host.name)
                .is_some_and(|seen| seen.standing == Standing::Bare && seen.access == host.access)
        };
        let free = spec.endpoint.vip().filter(|&vip| {
            self.is_whole(vip) && self.vip_holder().is_none() && !self.is_running() && !self.is_off_link(vip)
        });
        let free = free.zip(spec.control_planes().find(reached)).map(|(address, from)| Probe::Free {
            address,
            setting: self.vip_setting(),
            from: from.name.clone(),
        });
        let file = |setting| {
            let path = self.document.field(setting, self.form_host())?.value?;
            Some(Probe::File { path: local_file::locate(&path, self.base_of(setting)), setting })
        };
        let files =
            [setting::ANSIBLE_SSH_PRIVATE_KEY_FILE, setting::KEELWRIGHT_BUNDLE].into_iter().filter_map(file);
        name.into_iter().chain(free).chain(files).collect()
    }

    /// Where a relative path in the setting begins.
    pub fn base_of(&self, setting: &Setting) -> &Path {
        if setting == setting::ANSIBLE_SSH_PRIVATE_KEY_FILE {
            Path::new("")
        } else {
            self.document.workspace().dir()
        }
    }

    /// The hosts' check says the same, but this needs no further question to them.
    pub fn off_link_finding(&self) -> Option<Finding> {
        let vip =
            self.document.spec().endpoint.vip().filter(|vip| !self.has_cluster && self.is_off_link(*vip))?;
        let subnets = text::list(self.node_subnets().iter().map(ToString::to_string));
        let finding = Finding::error(
            "vip-outside-subnet",
            format!("the VIP {vip} is outside the control planes' subnet"),
        );
        Some(finding.fix(format!("choose a free address in {subnets}")).setting(self.vip_setting()))
    }

    /// Some control plane that has answered is on no subnet with the VIP, which is not routed to it either.
    fn is_off_link(&self, vip: IpAddr) -> bool {
        let spec = self.document.spec();
        let mut seen = spec.control_planes().filter_map(|host| self.live.hosts.get(&host.name));
        !(spec.endpoint.mode == EndpointMode::KubeVip && spec.endpoint.kube_vip.bgp.is_some())
            && seen.any(|seen| {
                seen.subnet.is_some() && !seen.addresses.iter().any(|(_, net)| net.contains(&vip))
            })
    }

    /// While keys are coming, an address is whole only if no further digit would fit.
    fn is_whole(&self, address: IpAddr) -> bool {
        let in_field = matches!(&self.typing, Some(typing) if matches!(&typing.what, Typed::Value { subject, .. } if subject.setting() == self.vip_setting()));
        let typing = in_field || matches!(self.overlay, super::Overlay::Editor(_));
        !typing || matches!(address, IpAddr::V4(v4) if v4.octets()[3] > 25)
    }

    fn vip_setting(&self) -> &'static Setting {
        match self.document.spec().endpoint.mode {
            EndpointMode::KubeVip => setting::KUBE_VIP_ADDRESS,
            _ => setting::LOADBALANCER_ADDRESS,
        }
    }

    pub fn vip_holder(&self) -> Option<&str> {
        let vip = self.document.spec().endpoint.vip()?;
        let holds =
            |seen: &super::Seen| seen.holds_vip && seen.addresses.iter().any(|(_, net)| net.addr() == vip);
        self.live.hosts.iter().find(|(_, seen)| holds(seen)).map(|(name, _)| name.as_str())
    }

    pub fn endpoint_tone(&self) -> Tone {
        let of_endpoint = self.findings.iter().filter(|finding| Step::of(finding) == Step::Endpoint);
        match of_endpoint.map(|finding| Tone::from(finding.severity)).max() {
            Some(tone @ (Tone::Error | Tone::Warning)) => tone,
            _ if self.live.cluster.is_none() => Tone::Unknown,
            _ if self.document.spec().endpoint.vip().is_some() && self.vip_holder().is_none() => {
                Tone::Warning
            }
            _ => Tone::Good,
        }
    }

    pub fn finding_for(&self, field: &Field, host: Option<&str>) -> Option<&Finding> {
        self.findings.iter().find(|finding| {
            let ours = host.is_none_or(|host| finding.hosts.iter().any(|blamed| blamed == host));
            ours && finding.setting == Some(field.setting.name) && finding.severity > Severity::Note
        })
    }

    /// Pending, passed or failed, with a word or two.
    pub fn verdict_on(&self, field: &Field, host: Option<&str>) -> Option<(Tone, String)> {
        let (spec, row) = (self.document.spec(), field.setting);
        let probe = self.probes.iter().find(|(probe, _)| probe.setting() == row).map(|(_, verdict)| verdict);
        let in_hosts_file = row == NAME && field.value.is_some() && spec.endpoint.write_hosts_file;
        let is_adrift = row == self.vip_setting() && self.off_link_finding().is_some();
        let (tone, word) = match (self.finding_for(field, host), probe) {
            _ if row == SOURCE_KIND => return None,
            _ if is_adrift => (Tone::Error, "outside the subnet"),
            (_, Some(Some(verdict))) if verdict.tone == Tone::Error => (verdict.tone, verdict.word),
            (Some(finding), _) => (finding.severity.into(), if in_hosts_file { "in /etc/hosts" } else { "" }),
            (_, Some(None)) => (Tone::Busy, "checking"),
            (_, Some(Some(verdict))) => (verdict.tone, verdict.word),
            _ if in_hosts_file => (Tone::Good, "in /etc/hosts"),
            _ if row == self.vip_setting() && spec.endpoint.vip().is_some() => match self.vip_holder() {
                Some(holder) => return Some((Tone::Good, format!("on {holder}"))),
                None => (Tone::Unknown, "untested"),
            },
            _ if row == setting::KUBE_VIP_INTERFACE && !self.live.hosts.is_empty() => {
                return self.interface_verdict(field);
            }
            // Only the hosts or the sites can tell whether these are right.
            _ if field.value.is_some() && self.awaits_test(row) => (Tone::Unknown, ""),
            _ if field.value.is_some() => (Tone::Good, ""),
            _ => return None,
        };
        Some((tone, word.to_owned()))
    }

    fn awaits_test(&self, row: &Setting) -> bool {
        let step = [Step::Access, Step::Sources].into_iter().find(|step| row.step == step.form());
        row.kind.choices().is_empty()
            && row != setting::KEELWRIGHT_CA_FILE
            && step.is_some_and(|step| !self.is_tested(step) || self.worst_of(step) == Some(Tone::Error))
    }

    fn interface_verdict(&self, field: &Field) -> Option<(Tone, String)> {
        let all: Vec<_> =
            self.document.spec().control_planes().map(|host| self.live.hosts.get(&host.name)).collect();
        let wanted = field
            .value
            .clone()
            .or_else(|| all.iter().flatten().find_map(|seen| seen.vip_interface.clone()))?;
        let having = all
            .iter()
            .flatten()
            .filter(|seen| seen.addresses.iter().any(|(name, _)| *name == wanted))
            .count();
        let tone = if having == all.len() { Tone::Good } else { Tone::Warning };
        let name = if field.value.is_none() { format!("{wanted} ") } else { String::new() };
        Some((tone, format!("{name}on {having} of {}", all.len())))
    }
}
