"""The whole cluster file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from rabbitry.errors import nearest
from rabbitry.spec.balancer import BalancerSwitch
from rabbitry.spec.base import Duration, Model, Password, Port, absolute_path
from rabbitry.spec.broker import Broker, Stats
from rabbitry.spec.docker import DockerSpec
from rabbitry.spec.names import AccountName
from rabbitry.spec.profiles import PROFILES, ProfileName
from rabbitry.spec.rules import Silence
from rabbitry.spec.ssh import SshSpec
from rabbitry.spec.target import LocalSpec
from rabbitry.spec.tls import Tls, TlsSwitch
from rabbitry.spec.topology import TopologySpec
from rabbitry.spec.vagrant import VagrantSpec
from rabbitry.spec.versions import DEFAULT_SERIES, Version

MOST_NODES = 9
NODE_TEMPLATES = ("rabbitmq.conf.j2", "advanced.config.j2", "enabled_plugins.j2")


def _cluster_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,38}[A-Za-z0-9])?", name):
        raise ValueError("a name is 1 to 40 letters, digits, - and _, with no - or _ at an end")
    return name


def _read_templates(folder: Any, info: ValidationInfo) -> Any:
    if not isinstance(folder, str):
        return folder
    path = Path(absolute_path(folder, info))
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    templates = {file.name: file.read_text("utf-8-sig") for file in sorted(path.glob("*.j2"))}
    for name in templates.keys() - set(NODE_TEMPLATES):
        raise ValueError(f"unknown template {name}{nearest(name, NODE_TEMPLATES)}")
    if not templates:
        raise ValueError(f"{path} holds none of {', '.join(NODE_TEMPLATES)}")
    return templates


_TargetMapping = Annotated[
    LocalSpec | DockerSpec | SshSpec | VagrantSpec, Field(discriminator="kind")
]
AnyTarget = Annotated[
    _TargetMapping,
    BeforeValidator(
        lambda target: {"kind": target} if isinstance(target, str) else target,
        json_schema_input_type=Literal["local", "docker", "vagrant"] | _TargetMapping,
    ),
]


class Ports(Model):
    """The first node's ports. Where nodes share an address, the next ones count up."""

    amqp: Port | None = None
    """Default 5672 (5671 with TLS), or a free port if that is taken."""
    management: Port | None = None
    """Default 15672 (15671 with TLS), or a free port if that is taken."""


class Admin(Model):
    """The administrator's login."""

    username: AccountName = "admin"
    """The administrator's user name."""
    password: Password | None = Field(default=None, repr=False)
    """Generated unless given. Give it as a stack secret rather than in the file."""


class ClusterSpec(TopologySpec):
    """A RabbitMQ cluster. Only `name` is required."""

    name: Annotated[str, AfterValidator(_cluster_name)]
    """The cluster's name. It cannot change later."""
    version: Annotated[
        str,
        AfterValidator(lambda text: str(Version.parse(text))),
        Field(json_schema_extra={"type": ["string", "number"]}),
    ] = DEFAULT_SERIES
    """A RabbitMQ series or release. The first `up` pins a series to one release."""
    target: AnyTarget = Field(default_factory=lambda: LocalSpec(kind="local"))
    """Where the nodes run."""
    nodes: Annotated[int, Field(ge=1, le=MOST_NODES)] | None = None
    """How many nodes. Default: the number of hosts, or else the profile's."""
    profile: ProfileName = "ha"
    """A set of defaults that any other key overrides."""
    ports: Ports = Field(default_factory=Ports)
    """Where clients connect."""
    admin: Admin = Field(default_factory=Admin)
    """The administrator's user name and password."""
    broker: Broker = Field(default_factory=Broker)
    """Settings of every node."""
    tls: TlsSwitch | None = None
    """on, off or a mapping. Default: on for ssh hosts, off elsewhere."""
    load_balancer: BalancerSwitch = None
    """true, or a mapping: HAProxy in front of the nodes, as the one address for clients."""
    templates: Annotated[
        dict[str, str], BeforeValidator(_read_templates, json_schema_input_type=str)
    ] = Field(default={})
    """A folder of Jinja2 templates that replace the built-in ones of the same name."""
    metrics: bool = False
    """Serve Prometheus metrics on each node. `rabbitry monitoring` writes the scrape config."""
    silence: Silence = Field(default={})
    """Rules of `check` and `audit` to pass over: ids, or an id with VHOST/NAME patterns."""
    protect: bool | None = None
    """Refuse `down` and `destroy`. Default: true on ssh hosts."""
    patience: Duration = Field(default=300_000, json_schema_extra={"default": "5m"})
    """The longest wait for a node to boot, or for queues to be safe before a restart."""
    feature_flags: Literal["enable", "hold"] = "enable"
    """`hold` leaves new feature flags off after an upgrade."""
    khepri: bool = False
    """Move an upgraded cluster's metadata to Khepri. There is no way back."""

    @property
    def node_count(self) -> int:
        return self.target.host_count or self.nodes or PROFILES[self.profile].nodes

    @property
    def queue_type(self) -> Literal["quorum", "classic"]:
        """The type of queues that name none."""
        return PROFILES[self.profile].queue_type

    @property
    def stats(self) -> Stats:
        return self.broker.stats or PROFILES[self.profile].stats

    @property
    def lazy_queues(self) -> bool:
        chosen = self.broker.lazy_queues
        return PROFILES[self.profile].lazy_queues if chosen is None else chosen

    @property
    def consumer_timeout(self) -> int | Literal["off"] | None:
        return self.broker.consumer_timeout or PROFILES[self.profile].consumer_timeout

    @property
    def is_protected(self) -> bool:
        return self.target.is_remote if self.protect is None else self.protect

    @property
    def active_tls(self) -> Tls | None:
        if self.tls is None:
            return Tls() if self.target.is_remote else None
        return None if self.tls == "off" else self.tls

    def all_accounts(self) -> dict[str, str | None]:
        return {self.admin.username: self.admin.password} | self.accounts()
