"""Build the shipped images on BISECT_BASE_IMAGE, so that the tests' workers do not each do it."""

import os

from torchbisect.sandbox.engine import connect
from torchbisect.sandbox.images import Images

images = Images(connect(), os.environ["BISECT_BASE_IMAGE"], upstream=False)
for name in ("run", "build"):
    print(images.ensure(name))
