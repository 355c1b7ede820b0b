//! Says why an add-on is not as the inventory has it, where no step will make it so.

use crate::addons;
use crate::finding::{Finding, Severity};
use crate::spec::{Part, setting};
use crate::steps::Run;

pub fn findings(run: &Run) -> Vec<Finding> {
    let (spec, live) = (run.spec(), run.survey.live());
    let is_bundle_old = run.scope.bundle.as_ref().is_some_and(|bundle| bundle.index.predates_addons());
    let too_old = |name: &str| {
        Finding::warning(
            "bundle-predates-addon",
            format!("the bundle was made before Keelwright installed {name}, so that is left out"),
        )
        .fix("make the bundle again")
    };
    let mut findings =
        Vec::from_iter((run.survey.wanted.helm.is_installed && is_bundle_old).then(|| too_old("Helm")));
    for addon in
        addons::managed(&run.survey.wanted).into_iter().filter(|addon| spec.unmanaged.contains(&addon.part()))
    {
        let (name, part) = (addon.name(), addon.part());
        let finding = if live.is_some_and(|live| live.others_addons.contains(&part)) {
            // Until Keelwright installed Cilium, that was the way to have it.
            let severity = if part == Part::PodNetwork { Severity::Note } else { Severity::Warning };
            let fix = format!(
                "add `{}` to {}; or remove that one, and apply",
                part.name(),
                setting::KEELWRIGHT_UNMANAGED_ADDONS
            );
            Finding::new(
                severity,
                "addon-not-ours",
                format!("the cluster has {name} from somebody else, which is left as it is"),
            )
            .fix(fix)
        } else if is_bundle_old {
            too_old(name)
        } else if run.is_scale_out() && addon.main_image().is_some() {
            Finding::warning(
                "drift-deferred",
                format!("left for later, as hosts are joining: install {}", addon.title()),
            )
            .fix("run apply again once the new hosts have joined")
        } else {
            continue;
        };
        findings.push(finding.setting(part.setting()).at(spec.place(part.setting())));
    }
    let wanted: Vec<Part> = addons::wanted(spec).iter().map(|addon| addon.part()).collect();
    for part in Part::ALL.into_iter().filter(|part| !wanted.contains(part) && !spec.unmanaged.contains(part))
    {
        if part != Part::PodNetwork && live.is_some_and(|live| live.workloads_of(part).next().is_some()) {
            let message = format!(
                "{} is switched off, and stays in the cluster as workloads may depend on it",
                part.name()
            );
            let fix = format!(
                "once no pod uses it, delete the objects that have the label {}={}",
                addons::PART_LABEL,
                part.name()
            );
            findings.push(Finding::note("addon-left", message).fix(fix).at(spec.place(part.setting())));
        }
    }
    findings
}
