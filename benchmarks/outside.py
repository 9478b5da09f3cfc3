"""The other programs that the benchmarks use, fetched once into a cache of their own."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import platformdirs

_CACHE = platformdirs.user_cache_path("rabbitry-benchmarks")
_PACKAGES = ("ansible>=12,<13", "matplotlib", "pika", "requests")
_PERFTEST = "2.22.1"
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>rabbitry</groupId><artifactId>benchmarks</artifactId><version>1</version>
<dependencies><dependency>
<groupId>com.rabbitmq</groupId><artifactId>perf-test</artifactId><version>{_PERFTEST}</version>
</dependency></dependencies></project>"""


@cache
def python_programs() -> Path:
    """Not in rabbitry's environment, since Pulumi lists every package there on each run."""
    programs = _CACHE / "python/bin"
    if not (programs / "ansible-playbook").exists():
        subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", *_PACKAGES], check=True)
    return programs


@cache
def perftest() -> list[str]:
    """The command. It needs Java, and Maven to fetch it."""
    folder = _CACHE / f"perf-test-{_PERFTEST}"
    if not (folder / f"perf-test-{_PERFTEST}.jar").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "pom.xml").write_text(_POM)
        fetch = ["mvn", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=."]
        subprocess.run(fetch, cwd=folder, check=True)
    return ["java", "-cp", f"{folder}/*", "com.rabbitmq.perf.PerfTest"]
