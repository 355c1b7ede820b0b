//! Scenarios on the lab's real hosts, one file a subject. They need root, so plain `cargo test`
//! reports them as ignored; `tests/run` runs them. See docs/lab.md.

#![allow(clippy::expect_used, clippy::unwrap_used)]

mod support;

mod adopt;
mod bundle;
mod chaos;
mod day_two;
mod faults;
mod fleet;
mod foreign;
mod hardening;
mod jump_host;
mod lab;
mod local;
mod own_kernel;
mod recovery;
mod refused_install;
mod registry_redirect;
mod releases;
mod restore;
mod restricted;
mod running_cluster;
mod scale;
mod settings;
mod slow_site;
mod timed;
mod topology;
mod wizard;
mod wizard_access;
