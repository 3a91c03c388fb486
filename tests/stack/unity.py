"""Unity Catalog's open-source server on loopback. It checks tokens, and vends fixed keys to MinIO."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

from stack import java, maven, server
from stack.minio import BUCKET, REGION, Minio
from stack.ports import HOST, free_port

VERSION = "0.6.0"


@dataclass(frozen=True)
class Unity:
    url: str
    # The server writes its administrator's token here.
    token_file: Path

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        login = {"authorization": f"Bearer {self.token_file.read_text().strip()}"}
        url = f"{self.url}/api/2.1/unity-catalog/{path}"
        response = requests.request(method, url, json=body, headers=login, timeout=60)
        if not response.ok:
            raise RuntimeError(f"Unity Catalog answered {method} {path} with {response.text}")
        return response.json() if response.text.startswith("{") else None


@contextmanager
def start(minio: Minio) -> Iterator[Unity]:
    jars = maven.jars("unity", [f"io.unitycatalog:unitycatalog-server:{VERSION}"]) / "*"
    port = free_port()
    keys = minio.read_only_keys()
    settings = {
        "server.env": "test",
        "server.authorization": "enable",
        "server.allowed-issuers": f"http://{HOST}",
        "server.audiences": "unused",
        "storage-root.tables": f"s3://{BUCKET}/managed",
        "s3.bucketPath.0": f"s3://{BUCKET}",
        "s3.region.0": REGION,
        "s3.awsRoleArn.0": "unused",
        "s3.accessKey.0": keys["s3.access-key-id"],
        "s3.secretKey.0": keys["s3.secret-access-key"],
        "s3.sessionToken.0": keys["s3.session-token"],
    }
    launcher = Path(__file__).with_name("UnityServer.java")
    command = [*java.command(), "-cp", jars, launcher, str(port)]
    with server.scratch("unity") as folder:
        conf = folder / "etc/conf"
        conf.mkdir(parents=True)
        (conf / "server.properties").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
        unity = Unity(f"http://{HOST}:{port}", conf / "token.txt")
        with server.running("Unity Catalog", command, folder, server.answers(unity.url)):
            yield unity
