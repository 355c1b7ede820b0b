#!/usr/bin/python3
"""A test double for kube-vip in ARP mode. It is not kube-vip.

It keeps the part of the contract that an installer can get wrong: it reads the same variables, takes
the lease with the mounted kubeconfig, and only then raises an address.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from kube_api import Api, ApiError, Object, allocated_address, log

KUBECONFIG = Path("/etc/kubernetes/admin.conf")
NODE = os.environ.get("vip_nodename") or socket.gethostname()
LEASE_SECONDS = int(os.environ.get("vip_leaseduration", "15"))
RENEW_SECONDS = int(os.environ.get("vip_renewdeadline", "10"))
RETRY_SECONDS = int(os.environ.get("vip_retryperiod", "2"))


def enabled(name: str) -> bool:
    return os.environ.get(name, "").lower() in ("true", "1")


def give_up(reason: str) -> NoReturn:
    """kube-vip reports a wrong configuration with status 0, which an installer must not take for health."""
    log(f"ERROR {reason}")
    sys.exit(0)


class Lease:
    def __init__(self, api: Api, name: str) -> None:
        self.api, self.name = api, name
        self.namespace = os.environ.get("cp_namespace", "kube-system")
        self.path = f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"
        self.seen: Object = {}
        self.seen_at = 0.0
        self.renewed_at: float | None = None

    def hold(self) -> bool:
        """Takes or renews the lease if it may, and says whether this node leads."""
        try:
            self.renewed_at = time.monotonic() if self.claim() else None
        except ApiError as error:
            log(f"error retrieving resource lock {self.namespace}/{self.name}: {error}")
        return self.renewed_at is not None and time.monotonic() - self.renewed_at < RENEW_SECONDS

    def claim(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": NODE, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        try:
            lease = self.api.call("GET", f"{self.path}/{self.name}")
        except ApiError as error:
            if error.status != 404:
                raise
            self.api.call("POST", self.path, {"metadata": {"name": self.name}, "spec": ours})
            return True
        if lease["spec"] != self.seen:
            self.seen, self.seen_at = lease["spec"], time.monotonic()
        held_by_another = self.seen.get("holderIdentity") not in (None, "", NODE)
        if held_by_another and time.monotonic() - self.seen_at < self.seen["leaseDurationSeconds"]:
            return False
        self.api.call("PUT", f"{self.path}/{self.name}", lease | {"spec": ours})
        return True


class Addresses:
    def __init__(self, interface: str) -> None:
        if not Path("/sys/class/net", interface).exists():
            give_up(f"{interface} is not valid interface")
        self.interface = interface
        self.raised: set[str] = set()

    def keep(self, wanted: set[str]) -> None:
        for address in self.raised - wanted:
            log(f"releasing {address}")
            subprocess.run(["ip", "address", "del", f"{address}/32", "dev", self.interface], check=False)
        for address in wanted - self.raised:
            log(f"raising {address} on {self.interface}")
            subprocess.run(["ip", "address", "replace", f"{address}/32", "dev", self.interface], check=True)
        self.raised = wanted
        for address in wanted:
            self.announce(address)

    def announce(self, address: str) -> None:
        """A gratuitous ARP request, so that neighbours forget the last holder."""
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
            link.bind((self.interface, 0))
            mac, ip = link.getsockname()[4], socket.inet_aton(address)
            request = bytes.fromhex("0001 0800 06 04 0001") + mac + ip + bytes(6) + ip
            link.sendto(request, (self.interface, 0x0806, 0, 0, b"\xff" * 6))


def default_interface() -> str:
    routes = (line.split() for line in Path("/proc/net/route").read_text().splitlines())
    return next(route[0] for route in routes if route[1] == "00000000")


def serve_services(api: Api, addresses: Addresses) -> None:
    served = {address: s for s in api.load_balancer_services() if (address := allocated_address(s))}
    addresses.keep(set(served))
    for address, service in served.items():
        if not service["status"].get("loadBalancer"):
            service["status"] = {"loadBalancer": {"ingress": [{"ip": address}]}}
            api.update_service(service, "/status")


def connect() -> Api:
    if not KUBECONFIG.is_file():
        return Api.in_cluster()
    local = f"https://kubernetes:{os.environ.get('port', '6443')}" if enabled("cp_enable") else None
    return Api.from_kubeconfig(KUBECONFIG, os.environ.get("kubernetes_addr") or local)


def main() -> None:
    log("this is the lab's test double for kube-vip")
    if sys.argv[1:2] != ["manager"] or not enabled("vip_arp") or enabled("bgp_enable"):
        give_up("the double plays only `manager` in ARP mode")
    if not enabled("cp_enable") and not enabled("svc_enable"):
        give_up("no features are enabled")
    interface = os.environ.get("vip_interface") or default_interface()
    vip, services = Addresses(interface), Addresses(os.environ.get("vip_servicesinterface") or interface)
    api = connect()
    vip_lease = Lease(api, os.environ.get("vip_leasename", "plndr-cp-lock"))
    services_lease = Lease(api, os.environ.get("svc_leasename", "plndr-svcs-lock"))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        while True:
            if enabled("cp_enable"):
                vip.keep({os.environ["address"]} if vip_lease.hold() else set())
            try:
                if enabled("svc_enable") and services_lease.hold():
                    serve_services(api, services)
                else:
                    services.keep(set())
            except ApiError as error:
                log(f"error serving services: {error}")
            time.sleep(RETRY_SECONDS)
    finally:
        vip.keep(set())
        services.keep(set())


if __name__ == "__main__":
    main()
