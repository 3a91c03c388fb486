"""A manifest's pod on this machine: its volumes are folders, and its addresses are local."""

import base64
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deploy.chart import by_kind
from e2e.lake import Lake
from e2e.program import Worker
from stack import server
from stack.ports import HOST, free_port


def named(items: list[Any], name: str) -> Any:
    [found] = [item for item in items if item["name"] == name]
    return found


def variables(container: Any) -> dict[str, str]:
    return {variable["name"]: variable.get("value", "from-the-cluster") for variable in container["env"]}


def wait_for_probes(worker: Worker, container: Any) -> None:
    for request in [probe["httpGet"] for key, probe in container.items() if key.endswith("Probe")]:
        url = f"http://{HOST}:{named(container['ports'], request['port'])['containerPort']}{request['path']}"
        worker.wait_for(url, server.answers(url))


class LocalPod:
    """`more` gives the local values of further placeholders."""

    def __init__(self, lake: Lake, folder: Path, more: Mapping[str, str]) -> None:
        self._folder = folder
        self._local = {
            "https://catalog.example.com": lake.uri,
            "sales.": f"{lake.namespace}.",
            "/etc/laketail": str(folder / "etc"),
            "/var/lib/laketail": str(folder / "lib"),
            "0.0.0.0": HOST,
            "9464": str(free_port()),
            **more,
        }

    def apply(self, manifest: str) -> Any:
        """Makes or updates the folders that laketail mounts, and gives the pod's spec."""
        # In one pass, since a local value may hold another's placeholder.
        placeholders = "|".join(map(re.escape, self._local))
        objects = by_kind(re.sub(placeholders, lambda found: self._local[found[0]], manifest))
        spec = objects["Deployment"]["spec"]["template"]["spec"]
        for mount in named(spec["containers"], "laketail")["volumeMounts"]:
            path = Path(mount["mountPath"])
            if path.is_relative_to(self._folder):
                assert "subPath" not in mount, "Kubernetes would never update it"
                path.mkdir(parents=True, exist_ok=True)
                _project(_files_of(named(spec["volumes"], mount["name"]), objects), path)
        return spec


def _files_of(volume: Any, objects: Mapping[str, Any]) -> dict[str, bytes]:
    if "configMap" in volume:
        assert volume["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
        return {name: text.encode() for name, text in objects["ConfigMap"]["data"].items()}
    if "secret" in volume:
        assert volume["secret"]["secretName"] == objects["Secret"]["metadata"]["name"]
        return {name: base64.b64decode(text) for name, text in objects["Secret"].get("data", {}).items()}
    return {}


def _project(files: Mapping[str, bytes], folder: Path) -> None:
    """As the kubelet does: each file is a link through `..data`, and an update replaces only that link."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, contents in files.items():
        (version / name).write_bytes(contents)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
