//! The operations that change hosts, as one value for the command line and the wizard.

use super::driver::{Preview, guard, preview, run};
use super::procedure::Procedure;
use super::{Adopt, Apply, Backup, Drill, Reboot, Remove, Renew, Reset, Restore, Session, Upgrade};
use crate::engine::Outcome;
use crate::facts::Survey;
use crate::finding::Finding;

/// What the command line or the wizard asks for. Running the same value again finishes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Apply(Apply),
    Upgrade(Upgrade),
    Renew(Renew),
    Reboot(Reboot),
    Backup(Backup),
    Restore(Restore),
    Drill(Drill),
    Remove(Remove),
    Reset(Reset),
    Adopt(Adopt),
}

/// Evaluates `$work` with the operation's own [`Procedure`].
macro_rules! with_procedure {
    ($operation:expr, $procedure:ident => $work:expr) => {
        match $operation {
            Operation::Apply($procedure) => $work,
            Operation::Upgrade($procedure) => $work,
            Operation::Renew($procedure) => $work,
            Operation::Reboot($procedure) => $work,
            Operation::Backup($procedure) => $work,
            Operation::Restore($procedure) => $work,
            Operation::Drill($procedure) => $work,
            Operation::Remove($procedure) => $work,
            Operation::Reset($procedure) => $work,
            Operation::Adopt($procedure) => $work,
        }
    };
}

impl Operation {
    /// One of each, for the wizard to list. Those that take hosts are aimed at `selected`.
    pub fn all(selected: &[String]) -> Vec<Self> {
        vec![
            Self::Apply(Apply::aimed_at(selected)),
            Self::Remove(Remove::aimed_at(selected)),
            Self::Upgrade(Upgrade::aimed_at(selected)),
            Self::Renew(Renew::aimed_at(selected)),
            Self::Reboot(Reboot::aimed_at(selected)),
            Self::Backup(Backup::aimed_at(selected)),
            Self::Restore(Restore::aimed_at(selected)),
            Self::Reset(Reset::aimed_at(selected)),
            Self::Adopt(Adopt::aimed_at(selected)),
        ]
    }

    /// The command's name, with the hosts that it takes.
    pub fn title(&self) -> String {
        with_procedure!(self, procedure => procedure.command().trim_start_matches("keelwright ").to_owned())
    }

    pub fn purpose(&self) -> &'static str {
        fn purpose<P: Procedure>(_: &P) -> &'static str {
            P::PURPOSE
        }
        with_procedure!(self, procedure => purpose(procedure))
    }

    /// Why it cannot run on the cluster as `survey` saw it. Contacts nothing, so a preview may find more.
    pub fn obstacle(&self, survey: &Survey) -> Option<Finding> {
        let scope = survey.spec.hosts.iter().map(|host| host.name.clone()).collect();
        with_procedure!(self, procedure => guard(procedure, survey, &scope))
            .into_iter()
            .find(Finding::is_error)
    }

    pub async fn run(&self, session: &Session) -> Outcome {
        with_procedure!(self, procedure => Box::pin(run(procedure, session)).await)
    }

    /// What [`Self::run`] would change. Takes no lock.
    pub async fn preview(&self, session: &Session) -> Preview {
        with_procedure!(self, procedure => Box::pin(preview(procedure, session, "plan")).await)
    }
}

#[cfg(test)]
mod offline {
    use std::sync::Arc;

    use super::*;
    use crate::finding;
    use crate::ops::{apply, reboot, upgrade};
    use crate::steps::{Plan, Run};

    impl Operation {
        /// The guards' findings and, unless one is an error, the plan for a cluster without add-ons.
        pub fn plan_offline(&self, run: &Arc<Run>) -> Plan {
            fn guarded<P: Procedure>(procedure: &P, run: &Arc<Run>, make: impl FnOnce() -> Plan) -> Plan {
                let findings = guard(procedure, &run.survey, &run.scope.hosts);
                let mut plan = if finding::any_error(&findings) { Plan::default() } else { make() };
                plan.findings.splice(..0, findings);
                plan
            }
            fn plan<P: Procedure>(
                procedure: &P,
                run: &Arc<Run>,
                observed: impl FnOnce() -> P::Observed,
            ) -> Plan {
                guarded(procedure, run, || procedure.plan(run, &observed()))
            }
            match self {
                Self::Apply(apply) => plan(apply, run, || apply::Observed::without_addons(run)),
                Self::Remove(remove) => plan(remove, run, || remove.leaving(run)),
                Self::Reset(reset) => plan(reset, run, || ()),
                Self::Adopt(adopt) => guarded(adopt, run, Plan::default),
                Self::Backup(backup) => plan(backup, run, Default::default),
                Self::Restore(restore) => guarded(restore, run, || restore.plan_offline(run)),
                Self::Drill(drill) => plan(drill, run, || drill.observed_offline()),
                Self::Upgrade(upgrade) => plan(upgrade, run, || upgrade::Observed::healthy(run)),
                Self::Renew(renew) => plan(renew, run, || crate::testing::examination(&run.survey)),
                Self::Reboot(reboot) => plan(reboot, run, || reboot::Observed::healthy(run)),
            }
        }
    }
}
