"""The user's or the job's `GITHUB_TOKEN`, and the one server that it is for."""

import os
from urllib.parse import urlsplit

_withheld: str | None = None


def github_token() -> str | None:
    return os.environ.get("GITHUB_TOKEN", "").strip() or _withheld


def withhold_token() -> None:
    """Keep the token for this process's own requests, and out of the programs that it starts."""
    global _withheld
    _withheld = github_token()
    os.environ.pop("GITHUB_TOKEN", None)


def github_server() -> str:
    """The scheme and host of the GitHub that issued the token, with a final slash."""
    if server := os.environ.get("GITHUB_SERVER_URL"):
        parts = urlsplit(server)
        return f"{parts.scheme}://{parts.netloc}/".lower()
    api = urlsplit(os.environ.get("GITHUB_API_URL") or "https://api.github.com")
    # Enterprise Server has its API under /api/v3. The others have it on a host of its own.
    host = api.netloc if api.path.strip("/") else api.netloc.removeprefix("api.")
    return f"{api.scheme}://{host}/".lower()
