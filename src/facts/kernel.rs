//! Which of the needed modules a host's kernel lacks, and the package that would bring them.

use super::{Family, HostFacts};
use crate::render::kernel::{self, Module};
use crate::spec::Spec;

/// `host.sh` sees these at work even where modprobe has no index to ask.
const VISIBLE_WHEN_BUILT_IN: [&str; 5] = ["overlay", "br_netfilter", "ip_vs", "ipip", "vxlan"];

impl HostFacts {
    /// Neither built in nor loadable. A module that there is no way to ask about is taken to be built in.
    pub fn missing_modules(&self, spec: &Spec) -> Vec<Module> {
        let mut modules = kernel::modules(spec);
        modules.retain(|module| {
            let can_tell = self.module_index || VISIBLE_WHEN_BUILT_IN.contains(&module.name.as_str());
            can_tell && !self.capabilities.contains(&module.name)
        });
        modules
    }

    /// The running kernel's package of extra modules, if its distribution has one and it is not installed.
    /// The version is part of the name, as the newest one's modules would not load until a reboot.
    pub fn extra_modules_package(&self) -> Option<String> {
        let kernel = self.kernel.as_str();
        let package = match self.family()? {
            Family::RedHat => {
                let (release, flavour) = match kernel.split_once('+') {
                    Some((release, flavour)) => (release, format!("-{flavour}")),
                    None if kernel.contains("uek.") => (kernel, "-uek".to_owned()),
                    None => (kernel, String::new()),
                };
                let is_stock =
                    (kernel.contains(".el") || kernel.contains(".fc")) && !kernel.contains("elrepo");
                is_stock.then(|| format!("kernel{flavour}-modules-extra-{release}"))?
            }
            Family::Debian => {
                // Ubuntu's own kernels are named like 6.8.0-79-generic.
                let is_stock = self.os_id == "ubuntu" && kernel.split('-').nth(1)?.parse::<u16>().is_ok();
                is_stock.then(|| format!("linux-modules-extra-{kernel}"))?
            }
        };
        (!self.module_packages.contains(&package)).then_some(package)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    #[test]
    fn the_package_is_that_of_the_running_kernel_and_its_flavour() {
        for (id, kernel, package) in [
            ("rhel", "6.12.0-55.9.1.el10_0.x86_64", "kernel-modules-extra-6.12.0-55.9.1.el10_0.x86_64"),
            ("rhel", "6.12.0-55.el10.aarch64+64k", "kernel-64k-modules-extra-6.12.0-55.el10.aarch64"),
            ("fedora", "6.12.0-1.23.el9uek.x86_64", "kernel-uek-modules-extra-6.12.0-1.23.el9uek.x86_64"),
            ("ubuntu", "5.15.0-1080-raspi", "linux-modules-extra-5.15.0-1080-raspi"),
            ("rhel", "6.6.1-1.el9.elrepo.x86_64", ""),
            ("ubuntu", "6.9.0-custom", ""),
            ("debian", "6.1.0-37-cloud-amd64", ""),
        ] {
            let said = format!("os_id {id}\nkernel {kernel}\n");
            assert_eq!(HostFacts::parse(&said).extra_modules_package().unwrap_or_default(), package);
            let installed = HostFacts::parse(&format!("{said}module_package {package}"));
            assert_eq!(installed.extra_modules_package(), None);
        }
    }

    #[test]
    fn the_facts_ask_about_every_module_that_any_mode_needs() {
        for mode in ["iptables", "nftables", "ipvs\nkube_proxy_scheduler: lc"] {
            for network in
                ["calico", "calico\ncalico_network_backend: bird\ncalico_ipip_mode: Always", "flannel"]
            {
                let spec =
                    fixture_with(1, 0, &format!("kube_proxy_mode: {mode}\nkube_network_plugin: {network}"));
                let capabilities = kernel::all_module_names(&spec).into_iter().collect();
                let facts = HostFacts { module_index: true, capabilities, ..HostFacts::default() };
                assert_eq!(facts.missing_modules(&spec), []);
            }
        }
    }
}
