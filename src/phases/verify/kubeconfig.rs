//! The administrator's kubeconfig, or one person's, as it is usable from the jump host.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::{Done, Failure, Step};
use crate::phases::{VERIFY, step};
use crate::ssh::Script;
use crate::steps::Run;

pub fn path(run: &Run) -> PathBuf {
    run.scope.state_dir.join("kubeconfig")
}

/// Needs only a working API: installing a pod network by hand takes this file.
pub fn step(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, VERIFY, "kubeconfig").needs(step::INIT);
    let run = run.clone();
    step.run(|_| async move { save(&run, &fetch(&run).await?) })
}

/// Gives a kubeconfig that was saved earlier the administrator's present certificate. Its server stays.
pub fn refresh(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, VERIFY, "kubeconfig");
    let run = run.clone();
    step.run(|_| async move {
        let saved = std::fs::read_to_string(path(&run))
            .ok()
            .and_then(|text| serde_yaml::from_str::<Value>(&text).ok());
        let Some(mut saved) = saved.filter(|saved| saved["users"][0].is_object()) else {
            return Ok(Done::Already("none has been saved here".to_owned()));
        };
        let admin: Value = serde_yaml::from_str(&fetch(&run).await?).unwrap_or_default();
        saved["users"][0]["user"] = admin["users"][0]["user"].clone();
        save(&run, &serde_yaml::to_string(&saved).unwrap_or_default())
    })
}

fn save(run: &Run, text: &str) -> Result<Done, Failure> {
    let path = path(run);
    let save = || -> std::io::Result<()> {
        // A temporary file is private from the start.
        let mut file = tempfile::NamedTempFile::new_in(&run.scope.state_dir)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map(drop).map_err(|error| error.error)
    };
    save().map_err(|error| Failure::new(format!("cannot save {}: {error}", path.display())))?;
    Ok(Done::Already(format!("saved {}", path.display())))
}

pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    pub seconds: u64,
}

/// The key is made on a control plane, and kept nowhere.
pub async fn issue(run: &Run, Person { name, groups, seconds }: &Person) -> Result<String, Failure> {
    let live = run.survey.live().map(|live| &live.config).unwrap_or(&Value::Null);
    let configuration = crate::render::kubeadm::for_renewal(&run.spec().version, false, live);
    // kubeadm reads each as a line of CSV.
    let groups = groups.iter().map(|group| format!("--org=\"{}\"", group.replace('"', "\"\"")));
    let flags = [format!("--client-name={name}"), format!("--validity-period={seconds}s")];
    let kubeadm = ["kubeadm", "kubeconfig", "user", "--config=/dev/stdin"].map(str::to_owned);
    let script = Script::command(kubeadm.into_iter().chain(flags).chain(groups)).stdin(configuration);
    let issued = run.target(&run.first)?.ask_for_secret(script).await?;
    let parse = |text: &str| {
        serde_yaml::from_str::<Value>(text).map_err(|_| Failure::new("kubeadm printed no kubeconfig"))
    };
    let (issued, mut config) = (parse(&issued)?, parse(&fetch(run).await?)?);
    let cluster = config["clusters"][0]["name"].clone();
    let context = format!("{name}@{}", cluster.as_str().unwrap_or_default());
    config["users"] = json!([{"name": name, "user": issued["users"][0]["user"]}]);
    config["contexts"] = json!([{"name": context, "context": {"cluster": cluster, "user": name}}]);
    config["current-context"] = context.into();
    serde_yaml::to_string(&config).map_err(|error| Failure::new(error.to_string()))
}

pub async fn fetch(run: &Run) -> Result<String, Failure> {
    let first = run.target(&run.first)?;
    let unreadable = || Failure::new(format!("{} has no readable /etc/kubernetes/admin.conf", first.name));
    let text = first.link.read("/etc/kubernetes/admin.conf").await?.ok_or_else(unreadable)?;
    let mut config: Value = serde_yaml::from_str(&text).map_err(|_| unreadable())?;
    let (spec, layout) = (run.spec(), run.layout());
    let server = if ["127.0.0.1", "localhost"].contains(&layout.endpoint_host.as_str()) {
        format!("{}:{}", first.node.access_ip, spec.control_plane.api_port)
    } else if let Some((_, address)) = run.survey.hosts_file_entry() {
        // The name is only in the nodes' hosts files.
        config["clusters"][0]["cluster"]["tls-server-name"] = layout.endpoint_host.clone().into();
        format!("{address}:{}", layout.endpoint_port)
    } else {
        layout.endpoint()
    };
    *config.pointer_mut("/clusters/0/cluster/server").ok_or_else(unreadable)? =
        format!("https://{server}").into();
    serde_yaml::to_string(&config).map_err(|_| unreadable())
}
