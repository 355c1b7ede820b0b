"""The little of the Kubernetes API that the test doubles need."""

import base64
import json
import os
import ssl
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

import yaml

Object = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
ADDRESS_ANNOTATION = "kube-vip.io/loadbalancerIPs"


def log(message: str) -> None:
    print(time.strftime("%Y/%m/%d %H:%M:%S"), message, flush=True)


class ApiError(Exception):
    """The server's refusal in its own words, or why it was not reached (status 0)."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, server: str, tls: ssl.SSLContext, token: Path | None = None) -> None:
        self.server, self.tls, self.token = server, tls, token
        # kubeadm's certificates lack extensions that Python asks for and Go does not.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    @classmethod
    def from_kubeconfig(cls, path: Path, server: str | None) -> "Api":
        config = yaml.safe_load(path.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as pair:
            pair.writelines(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
            pair.flush()
            tls.load_cert_chain(pair.name)
        return cls(server or cluster["server"], tls)

    @classmethod
    def in_cluster(cls) -> "Api":
        server = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
        return cls(server, ssl.create_default_context(cafile=SERVICE_ACCOUNT / "ca.crt"), SERVICE_ACCOUNT / "token")

    def call(self, method: str, path: str, body: Object | None = None) -> Object:
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.read_text()}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, headers, method=method)
        try:
            with urllib.request.urlopen(request, timeout=3, context=self.tls) as response:
                answer: Object = json.load(response)
                return answer
        except urllib.error.HTTPError as refusal:
            raise ApiError(refusal.code, refusal.read().decode(errors="replace").strip()) from refusal
        except OSError as failure:
            raise ApiError(0, f"{self.server}: {failure}") from failure

    def load_balancer_services(self) -> list[Object]:
        services = self.call("GET", "/api/v1/services")["items"]
        return [service for service in services if service["spec"]["type"] == "LoadBalancer"]

    def update_service(self, service: Object, subresource: str = "") -> None:
        meta = service["metadata"]
        self.call("PUT", f"/api/v1/namespaces/{meta['namespace']}/services/{meta['name']}{subresource}", service)


def allocated_address(service: Object) -> str | None:
    address: str | None = service["metadata"].get("annotations", {}).get(ADDRESS_ANNOTATION)
    return address or service["spec"].get("loadBalancerIP")
