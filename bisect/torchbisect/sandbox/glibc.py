"""The C library of the image in which probes run, which decides what wheels they can load."""

import re
import threading

from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault
from torchbisect.sandbox.container import Container, Containers
from torchbisect.sandbox.engine import engine_faults
from torchbisect.sandbox.images import Images

SECONDS = 60


def glibc_of(images: Images, cache: Cache, stop: threading.Event) -> int | None:
    """The N of glibc 2.N. None for an image that does not say."""

    def ask() -> str:
        command = ["/bin/sh", "-c", "getconf GNU_LIBC_VERSION"]
        with engine_faults():
            said = Containers(images.client, stop).converse(Container(image, command, SECONDS), b"")
        if said is None:
            raise Fault(f"A container did not start within {SECONDS} s: check the Docker engine.")
        return said.decode(errors="replace")

    image = images.ensure("run")
    try:
        found = re.search(r"glibc 2\.(\d+)", cache.memo("glibc", (image, images.identity("run")), ask))
    except Fault:
        # The first probe meets the same fault and reports it, and a journal can be replayed without one.
        return None
    return int(found[1]) if found else None
