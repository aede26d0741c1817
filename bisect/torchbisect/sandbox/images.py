"""The images that probes and builds run in: found in the engine, pulled, or built on first use."""

import io
import os
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from docker import DockerClient
from docker.auth import AuthConfig
from docker.credentials.errors import StoreError
from docker.errors import APIError, BuildError, DockerException, ImageNotFound

from torchbisect.core.errors import Fault
from torchbisect.core.stopping import unless_stopped
from torchbisect.core.values import digest
from torchbisect.sandbox.engine import engine_faults, reason_of

T = TypeVar("T")

DOCKERFILES = Path(__file__).parent.parent / "images"
DEFAULT_BASE = "debian:bookworm-slim"
REGISTRY_VARIABLE = "BISECT_IMAGE_REGISTRY"


def recipe(name: str) -> str:
    return (DOCKERFILES / f"{name}.Dockerfile").read_text(encoding="utf-8")


def published_tag(registry: str, name: str) -> str:
    """Named after its Dockerfile, so that no release of the package pulls another's image."""
    return f"{registry.rstrip('/').lower()}/torchbisect-{name}:{digest(recipe(name))}"


class Images:
    def __init__(
        self,
        client: DockerClient,
        base_image: str | None,
        upstream: bool,
        stop: threading.Event | None = None,
    ) -> None:
        """`stop` ends a wait for a pull or a build. The engine keeps the layers that it has finished."""
        self._stop = stop or threading.Event()
        self.client = client
        self._base_image = base_image
        self._upstream = upstream
        self._tags: dict[str, str] = {}
        self._lock = threading.Lock()

    def ensure(self, name: str) -> str:
        """The tag of `images/NAME.Dockerfile`'s image, which is in the engine when this returns."""
        with self._lock:
            if name not in self._tags:
                try:
                    self._tags[name] = self._published(name) or self._built(name)
                except (APIError, BuildError) as error:
                    raise Fault(f"The {name} image could not be built: {reason_of(error)}.") from None
                except (DockerException, OSError):
                    raise Fault(
                        f"The Docker engine stopped answering while the {name} image was made."
                    ) from None
            return self._tags[name]

    def identity(self, name: str) -> str:
        """Changes whenever the image's content may. Nothing is pulled or built to find it."""
        base = self._base(name)
        with engine_faults():
            return digest(recipe(name), self._id(base) or base)

    def _published(self, name: str) -> str | None:
        registry = os.environ.get(REGISTRY_VARIABLE)
        if not registry or self._base_image:
            return None
        tag = published_tag(registry, name)
        if self._upstream and not self._id(tag):
            with suppress(APIError):
                self._ask(lambda: self.client.images.pull(tag))
        return tag if self._id(tag) else None

    def _built(self, name: str) -> str:
        text, base = recipe(name), self._base(name)
        base_id = self._id(base) or self._pull(base)
        tag = f"torchbisect-{name}:{digest(text, base_id)}"
        if not self._id(tag):
            self._ask(
                lambda: self.client.images.build(
                    fileobj=io.BytesIO(text.encode()),
                    tag=tag,
                    buildargs={"BASE": base},
                    rm=True,
                    forcerm=True,
                )
            )
        return tag

    def _ask(self, request: Callable[[], T]) -> T:
        """Make a pull or a build. Public images need no credential helper, so a broken one is done without."""
        warnings.filterwarnings("ignore", module="docker.credentials")
        try:
            return unless_stopped(self._stop, request)
        except (StoreError, DockerException) as error:
            if not isinstance(error.__cause__, StoreError) and not isinstance(error, StoreError):
                raise
        # The SDK has no setting for this, and it reads the user's file again if it is left with no entry.
        api: Any = self.client.api
        api._auth_configs = AuthConfig({"auths": {"localhost": {}, **api._auth_configs.auths}})
        return unless_stopped(self._stop, request)

    def _base(self, name: str) -> str:
        own_default = re.search(r"^ARG BASE=(\S+)", recipe(name), re.MULTILINE)
        return self._base_image or (own_default[1] if own_default else DEFAULT_BASE)

    def _pull(self, base: str) -> str:
        if not self._upstream:
            raise Fault(
                f"The base image {base} is not in the Docker engine and --no-upstream forbids pulling it: "
                "name one that is with --base-image."
            )
        try:
            return str(self._ask(lambda: self.client.images.pull(base)).id)
        except APIError as error:
            raise Fault(
                f"The base image {base} could not be pulled ({reason_of(error)}): "
                "name another with --base-image."
            ) from None

    def _id(self, reference: str) -> str | None:
        try:
            return self.client.images.get(reference).id
        except ImageNotFound:
            return None
