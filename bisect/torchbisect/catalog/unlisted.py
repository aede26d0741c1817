"""Nightlies that have dropped off the index's page. Their files often stay for a while."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import product
from urllib.parse import quote, urljoin, urlsplit

import requests

from torchbisect.catalog.http import fetch
from torchbisect.catalog.release import Release, Wheel, nightly_day
from torchbisect.catalog.tags import best_fit, cpython_abi, minor_of

SAMPLED_DAYS = 6
LONGEST_SPAN = 400


def find_unlisted(
    session: requests.Session, like: Release, index: str, version: str, python: str
) -> Release | None:
    """Ask for `version` under the path that the listed nightly `like` has on `index`."""
    # Listed nightlies may have dropped a Python that the older ones had.
    if not (model := next(filter(None, map(like.wheel_for, (python, *like.pythons))), None)):
        return None
    renamed = model.filename.replace(like.version, version)
    if python not in like.pythons:
        renamed = re.sub(r"-cp3\d+-cp3\d+m?-", f"-cp3{minor_of(python)}-{cpython_abi(python)}-", renamed)
        if not best_fit([renamed], python):
            return None
    stem, _, platforms = renamed.rpartition("-")
    # Nightlies were tagged `linux` before they were tagged `manylinux`.
    plain = f"{stem}-linux_{'aarch64' if 'aarch64' in platforms else 'x86_64'}.whl"
    filenames = dict.fromkeys((renamed, plain if "manylinux" in platforms else renamed))
    # Pages now link to a second host, which never had the older files.
    folder = model.url.rpartition("/")[0]
    folders = dict.fromkeys((folder, urljoin(index, urlsplit(folder).path)))
    for filename, folder in product(filenames, folders):
        url = f"{folder}/{quote(filename)}"
        if fetch(session, url, "HEAD") is not None:
            wheel = Wheel(filename=filename, url=url, version=version, variant=model.variant)
            return Release(package=like.package, version=version, day=nightly_day(version), wheels=(wheel,))
    return None


def sweep(
    session: requests.Session,
    like: Release,
    index: str,
    releases: Sequence[Release],
    first: date,
    last: date,
    python: str,
) -> list[Release]:
    """Every unlisted nightly from `first` to `last`, unless a sample of days shows that they are gone."""

    def on(day: date) -> Release | None:
        # A nightly is numbered after the next release to be branched, which is one of the next two to appear.
        coming = [
            each.number.base_version
            for each in releases
            if not each.number.micro and (each.day or day) >= day
        ]
        bases = dict.fromkeys([*coming[:2], like.number.base_version])
        found = (find_unlisted(session, like, index, f"{base}.dev{day:%Y%m%d}", python) for base in bases)
        return next(filter(None, found), None)

    days = [last - timedelta(days=back) for back in range(min((last - first).days + 1, LONGEST_SPAN))]
    sample = {*days[:2], *days[:: max(1, len(days) // SAMPLED_DAYS)]}
    with ThreadPoolExecutor(8) as pool:
        if not any(pool.map(on, sample)):
            return []
        return list(filter(None, pool.map(on, reversed(days))))
