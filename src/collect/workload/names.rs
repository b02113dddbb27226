//! The names of a workload's user, pod and container, where plain files show them.

use std::path::Path;

use crate::collect::file::{names_in, read};
use crate::model::process::{Details, ProcessQuery};
use crate::model::text::clean;

pub fn find(root: &Path, question: &ProcessQuery, uid: Option<u32>) -> Details {
    let pod = question.pod.as_deref().and_then(|uid| pod(root, uid));
    // The id becomes part of a path, and the daemon that sent it is trusted less than this worker.
    let container = question
        .container
        .as_deref()
        .filter(|id| id.len() == 64 && id.bytes().all(|b| b.is_ascii_hexdigit()));
    Details {
        user: user(root, uid),
        container: container.and_then(|id| {
            [docker_name, kubernetes_container, podman_name].iter().find_map(|name| name(root, id))
        }),
        namespace: pod.as_ref().map(|(namespace, _)| namespace.clone()),
        pod: pod.map(|(_, name)| name),
        ..Details::default()
    }
}

pub fn user(root: &Path, uid: Option<u32>) -> Option<String> {
    uid.map(|uid| account(root, uid).unwrap_or_else(|| uid.to_string()))
}

/// Only the local file: a directory service could hang, so it is asked on a thread of its own.
pub fn account(root: &Path, uid: u32) -> Option<String> {
    read(&root.join("etc/passwd")).ok()?.lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)?.parse() == Ok(uid)).then(|| clean(name))
    })
}

/// The kubelet keeps each pod's logs in `NAMESPACE_POD_UID`.
fn pod(root: &Path, uid: &str) -> Option<(String, String)> {
    names_in(&root.join("var/log/pods")).iter().find_map(|name| {
        let (namespace, pod) = name.strip_suffix(uid)?.strip_suffix('_')?.split_once('_')?;
        Some((clean(namespace), clean(pod)))
    })
}

/// And links each container's as `POD_NAMESPACE_CONTAINER-ID.log`.
fn kubernetes_container(root: &Path, id: &str) -> Option<String> {
    let ending = format!("-{id}.log");
    let names = names_in(&root.join("var/log/containers"));
    names.iter().find_map(|name| Some(clean(name.strip_suffix(&ending)?.rsplit('_').next()?)))
}

fn docker_name(root: &Path, id: &str) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Container {
        #[serde(rename = "Name")]
        name: String,
    }
    let text =
        read(&root.join("var/lib/docker/containers").join(id).join("config.v2.json")).ok()?;
    Some(clean(serde_json::from_str::<Container>(&text).ok()?.name.trim_start_matches('/')))
}

/// Only root's containers. A user's are listed in their home.
fn podman_name(root: &Path, id: &str) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Container {
        id: String,
        #[serde(default)]
        names: Vec<String>,
    }
    let list = root.join("var/lib/containers/storage/overlay-containers/containers.json");
    let all: Vec<Container> = serde_json::from_str(&read(&list).ok()?).ok()?;
    Some(clean(all.iter().find(|it| it.id == id)?.names.first()?))
}
