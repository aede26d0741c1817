"""Build the named images, on BISECT_BASE_IMAGE if that is set, and print their tags."""

import os
import sys

from torchbisect.sandbox.engine import connect
from torchbisect.sandbox.images import Images

base = os.environ.get("BISECT_BASE_IMAGE")
images = Images(connect(), base, upstream=not base)
for name in sys.argv[1:]:
    print(images.ensure(name))
