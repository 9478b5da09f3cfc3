"""A stack as seen from the current folder: its cluster file, project, backend and passphrase."""

import json
import os
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from rabbitry.errors import BadInput, RabbitryError
from rabbitry.private_files import write_private
from rabbitry.progress import log

if TYPE_CHECKING:
    from rabbitry.spec.cluster import ClusterSpec

DEFAULT_FILE = Path("cluster.yaml")
CHECKOUT_PROJECT = "rabbitry"
_PASSPHRASE_VARIABLES = ("PULUMI_CONFIG_PASSPHRASE", "PULUMI_CONFIG_PASSPHRASE_FILE")
_PROGRAM = "from rabbitry.resources.program import run\n\nrun()\n"


@dataclass(frozen=True)
class Setting:
    """Chosen when a stack is first used, and kept so that a later login cannot hide the stack."""

    project: str
    backend: str | None
    """None stands for the file backend in ./.rabbitry."""
    own_passphrase: bool


def _chosen_backend() -> str | None:
    if url := os.environ.get("PULUMI_BACKEND_URL"):
        return url
    home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
    credentials = home / "credentials.json"
    login = json.loads(credentials.read_text()).get("current") if credentials.exists() else None
    return login or ("https://api.pulumi.com" if os.environ.get("PULUMI_ACCESS_TOKEN") else None)


def _read_yaml(file: Path) -> dict[str, Any]:
    return (yaml.load(file.read_bytes(), yaml.CSafeLoader) or {}) if file.exists() else {}


class Workspace:
    def __init__(self, stack: str, file: Path | None = None) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", stack):
            raise BadInput(
                f"a stack's name holds letters, digits, _, - and dots, unlike {stack!r}"
            )
        self.stack = stack
        self.given_file = file
        self.root = Path.cwd()
        self.folder = self.root / ".rabbitry"
        self._memory = self.folder / "stacks" / f"{stack}.json"
        self.is_checkout = _read_yaml(self.root / "Pulumi.yaml").get("name") == CHECKOUT_PROJECT

    @property
    def setting(self) -> Setting | None:
        if self._memory.exists():
            return Setting(**json.loads(self._memory.read_text()))
        return None

    @property
    def project_folder(self) -> Path:
        return self.root if self.is_checkout else self.folder / "projects" / self.stack

    @property
    def config_file(self) -> Path:
        return self.project_folder / f"Pulumi.{self.stack}.yaml"

    def stack_setting(self, key: str) -> Any:
        """As stored: a secret is still encrypted."""
        config = _read_yaml(self.config_file).get("config") or {}
        return next((value for name, value in config.items() if name.endswith(f":{key}")), None)

    @property
    def file(self) -> Path:
        """The cluster file."""
        if self.given_file:
            return self.given_file
        if remembered := self.stack_setting("file"):
            return Path(os.path.relpath(self.project_folder / remembered))
        by_stack = Path("infra/clusters", f"{self.stack}.yaml")
        if self.is_checkout or by_stack.exists():
            return by_stack
        if not DEFAULT_FILE.exists():
            raise BadInput(f"no {DEFAULT_FILE} here; run `rabbitry init`, or name a file with -f")
        return DEFAULT_FILE

    def choose_setting(self, spec: "ClusterSpec") -> Setting:
        backend = _chosen_backend()
        if backend is None and spec.target.is_remote:
            raise RabbitryError(
                "a cluster on other machines needs its state in a place that you chose: "
                "set PULUMI_BACKEND_URL (such as file://~/rabbitry-state), or run `pulumi login`"
            )
        needs_passphrase = not (backend or "").startswith(("https://", "http://"))
        has_passphrase = any(name in os.environ for name in _PASSPHRASE_VARIABLES)
        return Setting(
            # On a shared backend, each folder's `dev` must be a stack of its own.
            project=CHECKOUT_PROJECT if self.is_checkout else f"rabbitry-{spec.name}",
            backend=backend,
            own_passphrase=needs_passphrase and not has_passphrase,
        )

    def remember(self, setting: Setting) -> None:
        self._memory.parent.mkdir(parents=True, exist_ok=True)
        self._memory.write_text(json.dumps(asdict(setting), indent=1))

    def prepare(self, setting: Setting) -> dict[str, str | None]:
        """Make what Pulumi needs here. Returns the variables to set, or with None to unset."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        (self.folder / ".gitignore").write_text("*\n")
        if not self.is_checkout:
            self.project_folder.mkdir(parents=True, exist_ok=True)
            project = f"name: {setting.project}\nruntime: python\n"
            (self.project_folder / "Pulumi.yaml").write_text(project)
            (self.project_folder / "__main__.py").write_text(_PROGRAM)
        (self.folder / "state").mkdir(exist_ok=True)
        backend = setting.backend or (self.folder / "state").as_uri()
        if os.environ.get("PULUMI_BACKEND_URL", backend) != backend:
            log.warning("the stack %s stays on its backend, %s", self.stack, backend)
        variables: dict[str, str | None] = {"PULUMI_BACKEND_URL": backend}
        if setting.own_passphrase:
            variables["PULUMI_CONFIG_PASSPHRASE"] = None
            variables["PULUMI_CONFIG_PASSPHRASE_FILE"] = str(self._passphrase_file())
        return variables

    def _passphrase_file(self) -> Path:
        file = self.folder / "passphrase"
        if not file.exists():
            from filelock import FileLock

            with FileLock(self.folder / "passphrase.lock"):
                if not file.exists():
                    write_private(file, secrets.token_hex(32))
        return file


class OwnProject(Workspace):
    """A user's Pulumi project that makes a `rabbitry.Cluster`. Its stack is only ever read."""

    @property
    def setting(self) -> Setting:
        return Setting(project="", backend=None, own_passphrase=False)

    @property
    def project_folder(self) -> Path:
        return self.root

    def prepare(self, setting: Setting) -> dict[str, str | None]:
        return {}


def workspace_to_read(stack: str, file: Path | None) -> Workspace:
    workspace = Workspace(stack, file)
    is_rabbitrys = workspace.setting or workspace.is_checkout or file or DEFAULT_FILE.exists()
    return workspace if is_rabbitrys or not Path("Pulumi.yaml").exists() else OwnProject(stack)
