"""What a hashed value must be, by Python's own HMAC."""

import hmac
import json

SECRET = "-correct horse, battery é"
WITH_SECRET = ("--mask-secret", SECRET)


def hashed(value: object, secret: str = SECRET) -> str | None:
    """`value` is as the `json` format spells it."""
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()
