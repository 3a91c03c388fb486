"""Programs from conda-forge, Debian, npm, PyPI and Go's modules, installed into the cache."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stack import cache


def from_conda(package: str, version: str, program: str) -> Path:
    """Only for a program that is one static file, since the rest of its environment is dropped."""

    def fill(target: Path) -> None:
        environment = target / "environment"
        _create_environment(environment, package, version, "--no-deps")
        shutil.copy(environment / "bin" / program, target)
        shutil.rmtree(environment)

    return cache.folder(f"conda/{package}-{version}", fill) / program


def conda_environment(package: str, version: str) -> Path:
    """With its dependencies. It is moved once it is made, so its programs must be told where it is."""

    def fill(target: Path) -> None:
        _create_environment(target / "environment", package, version)

    return cache.folder(f"conda/{package}-{version}", fill) / "environment"


def _create_environment(folder: Path, package: str, version: str, *options: str) -> None:
    create = ["create", "--yes", "--quiet", *options, "--channel", "conda-forge"]
    # All its runs share one folder of indexes and packages.
    with cache.lock("micromamba"):
        _install(package, ["micromamba", *create, "--prefix", folder, f"{package}={version}"])


def from_debian(packages: Sequence[str], program: str) -> Path:
    """From the first of the packages that exists. It is only unpacked, so no service starts."""

    def fill(target: Path) -> None:
        with tempfile.TemporaryDirectory(dir=target) as scratch:
            (Path(scratch) / "partial").mkdir()
            own_lists = ["-o", f"Dir::State::Lists={scratch}", "-o", f"Dir::Cache={scratch}"]
            # One unreachable source fails the update, though the others' lists are there.
            with suppress(RuntimeError):
                _install(program, ["apt-get", *own_lists, "update"])
            known = subprocess.check_output(["apt-cache", *own_lists, "madison", *packages], text=True)
            package = next((name for name in packages if name in known.split()), packages[0])
            _install(package, ["apt-get", *own_lists, "download", package], folder=scratch)
            _install(package, ["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), f"{scratch}/files"])
            shutil.copy(Path(scratch) / "files/usr/bin" / program, target)

    return cache.folder(f"debian/{program}", fill) / program


def from_npm(package: str, version: str, program: str) -> Path:
    def fill(target: Path) -> None:
        quietly = ["--no-audit", "--no-fund", "--ignore-scripts"]
        _install(package, ["npm", "install", *quietly, "--prefix", target, f"{package}@{version}"])

    return cache.folder(f"npm/{package}-{version}", fill) / "node_modules" / ".bin" / program


def from_go(module: str, version: str) -> Path:
    program = module.rpartition("/")[2]

    def fill(target: Path) -> None:
        _install(
            program, ["go", "install", f"{module}@{version}"], {"GOBIN": str(target), "CGO_ENABLED": "0"}
        )

    return cache.folder(f"go/{program}-{version}", fill) / program


def from_pypi(package: str, version: str, extras: str = "") -> Path:
    """A folder for `PYTHONPATH`, so that a server's dependencies stay out of the tests' own."""

    def fill(target: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        _install(package, [*pip, "--target", target, f"{package}[{extras}]=={version}"])

    return cache.folder(f"pypi/{package}-{version}", fill)


def _install(
    name: str,
    command: Sequence[str | Path],
    variables: Mapping[str, str] | None = None,
    folder: str | None = None,
) -> None:
    if not shutil.which(command[0]):
        raise FileNotFoundError(f"{name} is fetched with `{command[0]}`, which is not on the PATH")
    print(f"fetching {name}", file=sys.stderr, flush=True)
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise RuntimeError(f"could not fetch {name}:\n{done.stdout}{done.stderr}")
