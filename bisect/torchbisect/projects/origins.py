"""Which packages may be sought on the index in use.

A name that a file takes from another index may be private. Asking for it would publish the name, and could install
a stranger's package that shares it.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from torchbisect.catalog.settings import general_index
from torchbisect.core.values import without_password
from torchbisect.options import Options
from torchbisect.profiles import Profiles


@dataclass(frozen=True)
class Origins:
    options: Options
    profiles: Profiles

    def is_public(self, name: str, index: str) -> bool:
        """An empty `index` is the default one."""
        return self._is_default(index) or name in self.profiles.known or self._is_a_profiles(index)

    def private(self, indexes: Mapping[str, str]) -> set[str]:
        """Of all the packages of one file, by their indexes, those that may not be sought.

        Where the file takes nothing from the default index, `--index-url` replaces its main one.
        """
        found = {name: index for name, index in indexes.items() if not self.is_public(name, index)}
        if not (found and self.options.index_url) or any(map(self._is_default, indexes.values())):
            return set(found)
        flags = (self.options.package or "", *(each.partition("=")[0] for each in self.options.repo))
        asked = {found.get(canonicalize_name(name)) for name in flags}
        weights = {index: (index in asked, count) for index, count in Counter(found.values()).items()}
        main = [index for index, weight in weights.items() if weight == max(weights.values())]
        return {name for name, index in found.items() if main != [index]}

    def _is_default(self, index: str) -> bool:
        if not index:
            return True
        from pypi_simple import PYPI_SIMPLE_ENDPOINT  # It is slow to import, and most files name no index.

        # Some lock files give only the host of each wheel, which is then the beginning of its index's address.
        known = (general_index(self.options), PYPI_SIMPLE_ENDPOINT)
        return any(_plain(each).startswith(_plain(index)) for each in known)

    def _is_a_profiles(self, index: str) -> bool:
        urls = (
            url for each in self.profiles.known.values() for url in (each.release_index, each.nightly_index)
        )
        return any(
            _plain(index).startswith(_plain(url)) or _plain(url).startswith(_plain(index))
            for url in (*urls, self.options.release_index_url, self.options.nightly_index_url)
            if url
        )


def may_come_from(module: str, packages: Collection[str]) -> bool:
    """Whether its name suggests that one of the packages holds this module, as `acme-core` may hold `acme`."""
    return any(f"-{module}-" in f"-{name}-" or module.startswith(f"{name}-") for name in packages)


def _plain(url: str) -> str:
    return re.sub(r"^https?://", "", without_password(url)).lower().rstrip("/") + "/"
