//! Scenarios on the lab's real hosts, one file a subject. They need root, so plain `cargo test`
//! reports them as ignored; `tests/run` runs them. See docs/lab.md.

#![allow(clippy::expect_used, clippy::unwrap_used)]

mod support;

mod bundle;
mod chaos;
mod faults;
mod faults_in_a_run;
mod foreign;
mod install;
mod interruptions;
mod jump_host;
mod lab;
mod restricted;
mod rolling;
mod scale;
mod settings;
mod topology;
mod wizard;
mod wizard_access;
