//! Which requests for a kubelet's serving certificate are approved, and the timer that does so.
//!
//! A node may ask for any name, and only its own may be signed. So the script on the control planes parses nothing: it
//! compares a request, byte for byte, with the one that kubelet makes for that node's name and address.

use std::net::IpAddr;

use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, Tag};

use super::File;
use crate::spec::Node;

/// In `kube-system`: each node's name, with its [`pattern`].
pub const CONFIG_MAP: &str = "keelwright-kubelet-requests";
pub const TIMER: &str = "keelwright-approve-kubelets.timer";
pub const SCRIPT: &str = include_str!("approve-kubelets.sh");

/// The start of a P-256 public key, whose 64 bytes follow.
const KEY_START: [u8; 27] = [
    0x30, 0x59, 0x30, 0x13, 0x06, 0x07, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01, 0x06, 0x08, 0x2a, 0x86,
    0x48, 0xce, 0x3d, 0x03, 0x01, 0x07, 0x03, 0x42, 0x00, 0x04,
];

/// A regular expression for the request in hex, up to its signature. Only the key is left open.
pub fn pattern(Node { name, ip, .. }: &Node) -> String {
    let oid = |writer: DERWriter, parts: &[u64]| writer.write_oid(&ObjectIdentifier::from_slice(parts));
    let pair = |writer: DERWriter, kind: &[u64], value: &dyn Fn(DERWriter)| {
        writer.write_sequence(|both| {
            oid(both.next(), kind);
            value(both.next());
        })
    };
    let address = match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let names = yasna::construct_der(|writer| {
        writer.write_sequence(|names| {
            names.next().write_tagged_implicit(Tag::context(2), |it| it.write_bytes(name.as_bytes()));
            names.next().write_tagged_implicit(Tag::context(7), |it| it.write_bytes(&address));
        })
    });
    let key = [&KEY_START[..], &[0; 64]].concat();
    let signed_part = yasna::construct_der(|writer| {
        writer.write_sequence(|request| {
            request.next().write_u8(0);
            request.next().write_sequence(|subject| {
                for (kind, text) in [(10, "system:nodes".to_owned()), (3, format!("system:node:{name}"))] {
                    let text = |it: DERWriter| {
                        it.write_tagged_implicit(yasna::tags::TAG_PRINTABLESTRING, |it| {
                            it.write_bytes(text.as_bytes())
                        })
                    };
                    subject.next().write_set(|set| pair(set.next(), &[2, 5, 4, kind], &text));
                }
            });
            request.next().write_der(&key);
            let extension = |it: DERWriter| pair(it, &[2, 5, 29, 17], &|it| it.write_bytes(&names));
            let extensions =
                |it: DERWriter| it.write_set(|set| set.next().write_sequence(|all| extension(all.next())));
            request
                .next()
                .write_tagged(Tag::context(0), |it| pair(it, &[1, 2, 840, 113_549, 1, 9, 14], &extensions));
        })
    });
    let any_key = format!("{}.{{128}}", hex::encode(KEY_START));
    format!("^30(81..|82....){}", hex::encode(signed_part).replacen(&hex::encode(key), &any_key, 1))
}

pub fn timer_files() -> Vec<File> {
    let script = "/etc/keelwright/approve-kubelets.sh";
    let service = format!(
        "[Unit]\nDescription=Approve kubelets' serving certificates\n\n\
         [Service]\nType=oneshot\nExecStart=/bin/bash {script}\nTimeoutStartSec=5min\nLogLevelMax=notice\nSyslogLevel=notice\n"
    );
    let timer = "[Unit]\nDescription=Approve kubelets' serving certificates regularly\n\n\
        [Timer]\nOnActiveSec=30s\nOnUnitInactiveSec=1min\nAccuracySec=10s\n\n[Install]\nWantedBy=timers.target\n";
    vec![
        File::new(script, SCRIPT),
        File::config("/etc/systemd/system/keelwright-approve-kubelets.service", &service),
        File::config(format!("/etc/systemd/system/{TIMER}"), timer),
    ]
}
