"""Java artifacts, resolved by `mvn` into the cache."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from stack import cache

_COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_COORDINATE_PARTS = ("groupId", "artifactId", "version", "type", "classifier")
_EXCLUDE_ALL = (
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)


def jars(name: str, coordinates: Sequence[str], *, transitive: bool = True) -> Path:
    """A folder of the artifacts `group:artifact:version[:type[:classifier]]` and what they need to run."""
    pom = _pom(coordinates, transitive)
    digest = hashlib.sha256(pom.encode()).hexdigest()[:12]
    return cache.folder(f"maven/{name}-{digest}", lambda target: _resolve(name, pom, target))


def unpacked(name: str, coordinate: str) -> Path:
    """A folder of what one `tar.gz` artifact holds."""

    def fill(target: Path) -> None:
        [archive] = jars(name, [coordinate], transitive=False).iterdir()
        subprocess.run(["tar", "-xzf", archive, "-C", target], check=True)

    return cache.folder(f"unpacked/{name}-{coordinate.split(':')[2]}", fill)


def _pom(coordinates: Sequence[str], transitive: bool) -> str:
    dependencies = ""
    for coordinate in coordinates:
        parts = zip(_COORDINATE_PARTS, coordinate.split(":"), strict=False)
        fields = "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts)
        dependencies += f"<dependency>{fields}{'' if transitive else _EXCLUDE_ALL}</dependency>"
    return (
        "<project><modelVersion>4.0.0</modelVersion>"
        "<groupId>laketail</groupId><artifactId>stack</artifactId><version>0</version>"
        f"<dependencies>{dependencies}</dependencies></project>"
    )


def _resolve(name: str, pom: str, target: Path) -> None:
    print(f"fetching {name} with Maven", file=sys.stderr, flush=True)
    # Two runs of Maven that download the same file can damage its local repository.
    with cache.lock("mvn"), tempfile.TemporaryDirectory() as project:
        (Path(project) / "pom.xml").write_text(pom)
        command = ["mvn", "--batch-mode", "--quiet", _COPY_DEPENDENCIES]
        command += ["-DincludeScope=runtime", f"-DoutputDirectory={target}"]
        done = subprocess.run(command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"Maven could not fetch {name}:\n{done.stdout}{done.stderr}")
