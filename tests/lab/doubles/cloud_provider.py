#!/usr/bin/python3
"""A test double for kube-vip-cloud-provider: it gives each LoadBalancer Service an address from its pool."""

import ipaddress
import os
import signal
import sys
import time
from collections.abc import Iterator

from kube_api import ADDRESS_ANNOTATION, Api, ApiError, allocated_address, log


def pool(pools: dict[str, str], namespace: str) -> Iterator[str]:
    """The first key present wins, so a global CIDR hides every range."""
    keys = (f"{kind}-{scope}" for kind in ("cidr", "range") for scope in (namespace, "global"))
    key = next((key for key in keys if key in pools), None)
    if key is None:
        return
    for part in pools[key].split(","):
        if key.startswith("cidr-"):
            yield from map(str, ipaddress.IPv4Network(part, strict=False))
        else:
            first, last = (int(ipaddress.IPv4Address(end)) for end in part.split("-"))
            yield from (str(ipaddress.IPv4Address(number)) for number in range(first, last + 1))


def allocate(api: Api) -> None:
    services = api.load_balancer_services()
    taken = {allocated_address(service) for service in services}
    home, name = os.environ.get("KUBEVIP_NAMESPACE", "kube-system"), os.environ.get("KUBEVIP_CONFIG_MAP", "kubevip")
    for service in services:
        if allocated_address(service):
            continue
        meta = service["metadata"]
        pools = api.call("GET", f"/api/v1/namespaces/{home}/configmaps/{name}").get("data", {})
        address = next((address for address in pool(pools, meta["namespace"]) if address not in taken), None)
        if address is None:
            log(f"no address is left for {meta['namespace']}/{meta['name']}")
            continue
        taken.add(address)
        meta.setdefault("annotations", {})[ADDRESS_ANNOTATION] = address
        service["spec"]["loadBalancerIP"] = address
        api.update_service(service)
        log(f"gave {address} to {meta['namespace']}/{meta['name']}")


def main() -> None:
    log("this is the lab's test double for kube-vip-cloud-provider")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    api = Api.in_cluster()
    while True:
        try:
            allocate(api)
        except ApiError as error:
            log(f"error: {error}")
        time.sleep(1)


if __name__ == "__main__":
    main()
