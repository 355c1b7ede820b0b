//! Beside the forms of add-ons and of security: what the cluster gets, also from settings that have no field.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, Lines, hanging, line, paragraph};
use crate::render::security::issuers;
use crate::tui::state::{App, Tone};
use crate::{addons, text};

/// A heading, its items, and what to say if there are none.
type Section = (&'static str, Vec<String>, &'static str);

fn draw(canvas: &mut Canvas, area: Rect, sections: Vec<Section>) {
    let inside = canvas.pane(area, "The cluster gets", false);
    let mut lines = Lines::new();
    for (title, items, otherwise) in sections {
        lines.push(line(title, canvas.theme.title));
        for item in &items {
            lines.extend(hanging(
                canvas.badge(Tone::Note, ""),
                &text::inert(item),
                Style::new(),
                inside.width,
            ));
        }
        if items.is_empty() {
            lines.extend(paragraph(otherwise, canvas.theme.muted, inside.width));
        }
    }
    canvas.lines(inside, lines);
}

pub fn addons(app: &App, canvas: &mut Canvas, area: Rect) {
    let spec = app.document.spec();
    let built_in = addons::managed(spec).iter().map(|addon| addon.title()).collect();
    let releases = spec.helm.releases.iter().map(|it| format!("{}/{} {}", it.namespace, it.name, it.version));
    let manifests = spec.manifests.iter().filter_map(|it| Some(it.path.file_name()?.display().to_string()));
    let sections = vec![
        ("Built in", built_in, "None."),
        ("Helm releases", releases.collect(), "List your own in keelwright_helm_releases."),
        ("Manifests", manifests.collect(), "List your own in keelwright_manifests."),
    ];
    draw(canvas, area, sections);
}

pub fn security(app: &App, canvas: &mut Canvas, area: Rect) {
    let spec = app.document.spec();
    let security = &spec.security;
    let urls =
        issuers(security).iter().filter_map(|it| it["issuer"]["url"].as_str().map(str::to_owned)).collect();
    let enforced = security.pod_security.as_ref().and_then(|levels| levels.defaults["enforce"].as_str());
    let measures = [
        (enforced.is_some(), format!("Pod Security: {}", enforced.unwrap_or_default())),
        (spec.control_plane.encryption.is_some(), "encrypted Secrets".into()),
        (spec.control_plane.audit.is_some(), "an audit log".into()),
        (security.restricts_anonymous, "anonymous health checks only".into()),
        (security.hides_cluster_info, "no anonymous cluster-info".into()),
        (!security.event_limits.is_empty(), "limits on Events".into()),
        (security.signs_kubelets, "signed kubelet certificates".into()),
        (spec.nodes().any(|host| host.kubelet_allowed.is_some()), "an address filter for kubelet".into()),
    ];
    let measures = measures.into_iter().filter(|(is_on, _)| *is_on).map(|(_, words)| words).collect();
    let sections = vec![
        (
            "OIDC authentication",
            urls,
            "None. `keelwright kubeconfig --user-name` gives one person a certificate.",
        ),
        ("Hardening", measures, "kubeadm's defaults."),
    ];
    draw(canvas, area, sections);
}
