"""Choosing loopback ports, safely while other stacks choose theirs."""

import socket
from collections.abc import Collection, Mapping

from rabbitry.errors import BadInput, Fault, RabbitryError
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.balancer import USUAL_PORTS

LOOPBACK = "127.0.0.1"

# Seconds pass between choosing a port and a node binding it. Meanwhile this process holds the
# UDP port of the same number, which other runs see, and which ends with the process.
_claims: dict[int, socket.socket] = {}


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except (OSError, OverflowError):
            return False
    return True


def _claim(port: int) -> bool:
    if port in _claims:
        return False
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind((LOOPBACK, port))
        is_claimed = is_free(port)
    except (OSError, OverflowError):
        is_claimed = False
    if not is_claimed:
        claim.close()
        return False
    _claims[port] = claim
    return True


def first_free(preferred: int, reserved: Collection[int]) -> int:
    for port in range(preferred, 65536):
        if port not in reserved and _claim(port):
            return port
    raise RabbitryError(f"no free port from {preferred} up")


def assign_balancer(
    given: Mapping[str, int], earlier: Mapping[str, int], reserved: Collection[int]
) -> dict[str, int]:
    for listener, port in given.items():
        if port != earlier.get(listener) and (port in reserved or not _claim(port)):
            raise BadInput(Fault(("load_balancer", listener), f"port {port} is taken"))
    return {
        listener: given.get(listener) or earlier.get(listener) or first_free(usual, reserved)
        for listener, usual in USUAL_PORTS.items()
    }


def assign(
    spec: ClusterSpec,
    preferred: Mapping[str, int],
    earlier: list[Mapping[str, int]],
    reserved: Collection[int] = (),
) -> list[dict[str, int]]:
    """Each node's port for each listener: the file's, else its earlier one, else a free one.

    `reserved` ports belong to other clusters, which may be stopped.
    """
    given = spec.ports.model_dump(exclude_none=True)
    own = {port for ports in earlier for port in ports.values()}
    chosen: list[dict[str, int]] = [{} for _ in range(spec.node_count)]
    faults = []
    for listener in sorted(preferred, key=lambda name: name not in given):
        for index, ports in enumerate(chosen):
            before = earlier[index].get(listener) if index < len(earlier) else None
            if listener not in given:
                ports[listener] = before or first_free(preferred[listener], {*reserved, *own})
                continue
            ports[listener] = port = given[listener] + index
            if port != before and (port in reserved or port in own or not _claim(port)):
                way = "choose another, or leave it out to get a free one"
                message = f"port {port}, for node {index + 1}, is taken; {way}"
                faults.append(Fault(("ports", listener), message))
    if faults:
        raise BadInput(*faults)
    return [dict(sorted(ports.items())) for ports in chosen]
