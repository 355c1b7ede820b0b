//! A registry on loopback that wants a token, as the public ones do.

use std::collections::HashMap;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;
use crate::artifacts::http::Patience;
use crate::artifacts::sha256_hex;
use crate::spec::{Proxy, fixture_with};

/// `ops:registry-password`.
const LOGIN: &str = "Basic b3BzOnJlZ2lzdHJ5LXBhc3N3b3Jk";

/// Path to body, for the image `team/app:1` below the path `/cache`.
fn image() -> HashMap<String, String> {
    let mut files = HashMap::new();
    let mut add = |kind: &str, body: String| {
        let digest = format!("sha256:{}", sha256_hex(body.as_bytes()));
        let descriptor = json!({ "mediaType": kind, "digest": digest, "size": body.len() });
        files.insert(format!("/cache/team/app/{kind}/{digest}"), body);
        descriptor
    };
    let entries = [("arm64", "v8"), ("amd64", "v3"), ("amd64", "")].map(|(arch, variant)| {
        let platform = json!({ "os": "linux", "architecture": arch, "variant": variant });
        let (config, layer) =
            (add("blobs", platform.to_string()), add("blobs", format!("for {arch}{variant}")));
        let mut entry = add("manifests", json!({ "config": config, "layers": [layer] }).to_string());
        entry["platform"] = platform;
        entry
    });
    files.insert("/cache/team/app/manifests/1".into(), json!({ "manifests": entries }).to_string());
    files
}

async fn serve(files: HashMap<String, String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let challenge =
        format!(r#"Bearer realm="http://{address}/token",service="s",scope="repository:a,b:pull""#);
    tokio::spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut request = vec![0; 8192];
            let length = stream.read(&mut request).await.unwrap();
            let request = String::from_utf8_lossy(&request[..length]);
            let path = request.split([' ', '?']).nth(1).unwrap();
            let (status, body) = match (path, files.get(path)) {
                ("/token", _) if request.contains(LOGIN) && request.contains("scope=repository%3Aa%2Cb") => {
                    (200, r#"{"token": "the-bearer-token"}"#)
                }
                _ if !request.contains("Bearer the-bearer-token") => (401, ""),
                (_, Some(body)) => (200, body.as_str()),
                (_, None) => (404, ""),
            };
            let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\nwww-authenticate: {challenge}");
            drop(stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await);
        }
    });
    address
}

/// The texts of the image's blobs. The first mirror has nothing.
async fn pulled(files: HashMap<String, String>, password: &str, arch: Arch) -> Result<Vec<String>, Finding> {
    let (address, folder) = (serve(files).await, TempDir::new().unwrap());
    let vars = format!(
        "containerd_registries_mirrors: [{{prefix: r.example, server: 'http://{address}', mirrors: [\
         {{host: 'http://{address}/empty'}}, {{host: 'http://{address}/cache', override_path: true}}]}}]\n\
         containerd_registry_auth: [{{registry: '{address}', username: ops, password: {password}}}]"
    );
    let cache = Cache::at(folder.path(), Http::new(Proxy::default(), Patience::brief(Default::default())));
    let name = ImageName::parse("r.example/team/app:1");
    let image = pull(&cache, &fixture_with(1, 0, &vars).runtime, (&name, arch), &|_, _, _| {}).await?;
    assert_eq!(image.top.sha256(), Some(&*image.blobs[0].sha256));
    Ok(image.blobs.iter().map(|blob| blob.text().unwrap()).collect())
}

#[tokio::test]
async fn only_the_wanted_architecture_is_pulled_under_upstreams_own_index() {
    for (arch, layer) in [(Arch::Amd64, "for amd64"), (Arch::Arm64, "for arm64v8")] {
        let blobs = pulled(image(), "registry-password", arch).await.unwrap();
        assert_eq!((blobs.len(), &*blobs[3]), (4, layer));
        assert_eq!(blobs[0], image()["/cache/team/app/manifests/1"]);
    }
}

#[tokio::test]
async fn a_wrong_login_is_named_and_not_shown() {
    let finding = pulled(image(), "a-wrong-password", Arch::Amd64).await.unwrap_err();
    assert!(
        finding.message.contains("401") && finding.fix.contains("containerd_registry_auth"),
        "{finding:?}"
    );
    assert!(!format!("{finding:?}").contains("a-wrong-password"));
}

#[tokio::test]
async fn an_altered_layer_or_manifest_is_refused() {
    for marker in ["for amd64", "\"layers\""] {
        let mut files = image();
        files.values_mut().filter(|body| body.contains(marker)).for_each(|body| body.push(' '));
        let finding = pulled(files, "registry-password", Arch::Amd64).await.unwrap_err();
        assert!(finding.message.contains("has another digest"), "{finding:?}");
    }
}
