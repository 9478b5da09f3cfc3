"""A node's certificates as files, and the settings that point at them."""

from pathlib import PurePosixPath

from rabbitry.plan.blueprint import Blueprint, Node
from rabbitry.plan.erlang_terms import term

CA = "ca.pem"
"""Empty while TLS is off."""
KEY_PAIR = "node.pem"
"""Certificate and key in one file, so that a renewal swaps both at once."""
DISTRIBUTION = "distribution_tls.config"


def options(home: PurePosixPath) -> dict[str, str]:
    pair = str(home / KEY_PAIR)
    return {"cacertfile": str(home / CA), "certfile": pair, "keyfile": pair}


def files(blueprint: Blueprint, node: Node, home: PurePosixPath) -> dict[str, str]:
    certificates = blueprint.secrets.certificates
    if certificates is None:
        return dict.fromkeys((CA, KEY_PAIR, DISTRIBUTION), "")
    shared = {key: {"$string": path} for key, path in options(home).items()}
    verified = shared | {"verify": "verify_peer"}
    sides = {
        "server": verified | {"fail_if_no_peer_cert": True},
        # Both sides prove the CA and the cookie. Erlang cannot match a bare IP to a certificate.
        "client": verified | {"server_name_indication": "disable"},
    }
    return {
        CA: certificates.ca,
        KEY_PAIR: certificates.holders[node.name].pem,
        DISTRIBUTION: f"{term(sides)}.\n",
    }
