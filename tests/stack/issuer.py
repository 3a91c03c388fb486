"""An OIDC provider inside this process. It signs real tokens, and serves the JWKS that proves them."""

import base64
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from stack.http_proxy import HttpProxy, Request, Response
from stack.tls import Identity

NAME, AUDIENCE = "https://issuer.test", "kafka"
SECRET = "s3cret/4f1c+9b"
GOOGLE_ACCOUNT = "writer@shop.iam.example"
_KEY_ID = "first"


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@dataclass
class Client:
    """One client id, whose secret is `SECRET`."""

    id: str
    # Of each token, in seconds.
    life: int = 3600
    # While set, it is the answer to every request.
    failure: Response | None = None
    forms: list[dict[str, str]] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)


class Issuer:
    def __init__(self, url: str) -> None:
        self.token_url = f"{url}/token"
        self.jwks_url = f"{url}/jwks"
        self._key = new_key()
        self._clients: dict[str, Client] = {}

    def admit(self, client_id: str) -> Client:
        client = Client(client_id)
        self._clients[f"Basic {base64.b64encode(f'{client_id}:{SECRET}'.encode()).decode()}"] = client
        return client

    def sign(self, subject: str, life: int, key: rsa.RSAPrivateKey | None = None) -> str:
        now = time.time()
        times = {"iat": math.floor(now), "exp": math.ceil(now) + life}
        claims = {"iss": NAME, "aud": AUDIENCE, "sub": subject, "jti": str(now), **times}
        return jwt.encode(claims, key or self._key, "RS256", {"kid": _KEY_ID})

    def answer(self, request: Request) -> Response:
        if request.path == "/jwks":
            key = RSAAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
            return Response.of_json({"keys": [{**key, "kid": _KEY_ID, "alg": "RS256"}]})
        client = self._clients.get(request.headers.get("authorization", ""))
        if client is None:
            return Response.of_json({"error": "invalid_client", "error_description": "No such client"}, 401)
        client.forms.append(dict(parse_qsl(request.body.decode())))
        if client.failure:
            return client.failure
        token = self.sign(client.id, client.life)
        client.tokens.append(token)
        return Response.of_json({"access_token": token, "token_type": "Bearer", "expires_in": client.life})


@contextmanager
def start(identity: Identity | None = None) -> Iterator[Issuer]:
    server = HttpProxy(upstream="", identity=identity)
    issuer = Issuer(server.url)
    server.rule = lambda request, _: issuer.answer(request)
    with server:
        yield issuer


def _google_grant(access_token: str) -> Response:
    return Response.of_json({"access_token": access_token, "token_type": "Bearer", "expires_in": 3600})


def _google_environment(folder: Path, credentials: dict[str, str]) -> dict[str, str]:
    file = folder / "credentials.json"
    file.write_text(json.dumps(credentials))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "NO_GCE_CHECK": "true"}


@contextmanager
def google_user(folder: Path, access_token: str) -> Iterator[dict[str, str]]:
    """Gives the environment of a Google user, whose token comes from a stand-in."""
    with HttpProxy(upstream="") as google:
        google.rule = lambda *_: _google_grant(access_token)
        user = {"client_id": "id", "client_secret": "secret", "refresh_token": "refresh"}
        yield _google_environment(folder, {"type": "authorized_user", "token_uri": google.url, **user})


@contextmanager
def google_key(folder: Path, access_token: str) -> Iterator[dict[str, str]]:
    """The same for `GOOGLE_ACCOUNT`'s key. The stand-in wants a JWT that the key has signed, by RFC 7523."""
    key = new_key()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with HttpProxy(upstream="") as google:

        def exchange(request: Request) -> Response:
            form = dict(parse_qsl(request.body.decode()))
            claims = jwt.decode(
                form["assertion"], key.public_key(), ["RS256"], audience=google.url, issuer=GOOGLE_ACCOUNT
            )
            is_valid = (
                form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
                and claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
                and claims["exp"] - claims["iat"] <= 3600
            )
            return _google_grant(access_token) if is_valid else Response(400)

        google.rule = lambda request, _: exchange(request)
        account = {"type": "service_account", "project_id": "shop", "client_email": GOOGLE_ACCOUNT}
        secret = {"private_key_id": _KEY_ID, "private_key": pem.decode(), "token_uri": google.url}
        yield _google_environment(folder, account | secret)
