//! Real firewalls, for the scenarios that configure them or turn them off.

use super::Lab;

/// Starts firewalld on one host and ufw on another. Each admits only SSH.
pub fn start_firewalls(lab: &Lab, with_firewalld: &str, with_ufw: &str) {
    std::thread::scope(|hosts| {
        hosts.spawn(|| {
            lab.install_packages(with_firewalld, "firewalld");
            lab.on(with_firewalld, "systemctl enable --now firewalld; firewall-cmd --state");
        });
        lab.install_packages(with_ufw, "ufw");
        lab.on(with_ufw, "ufw allow 22/tcp; ufw --force enable");
    });
}
