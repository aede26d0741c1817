"""Install the named programs from conda-forge, and print the prefix that holds them."""

import sys

from platformdirs import user_cache_path

from torchbisect.cache.cache import Cache
from torchbisect.environments.conda import conda_prefix

with conda_prefix(Cache(user_cache_path("torchbisect-ci")), sys.argv[1:]) as prefix:
    print(prefix)
