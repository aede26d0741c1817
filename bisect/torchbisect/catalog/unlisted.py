"""Nightlies that have dropped off the index's page. Their files often stay for a while."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from urllib.parse import quote

import requests

from torchbisect.catalog.http import fetch
from torchbisect.catalog.release import Release, Wheel, nightly_day

SAMPLED_DAYS = 6
LONGEST_SPAN = 400


def find_unlisted(session: requests.Session, like: Release, version: str, python: str) -> Release | None:
    """Ask for `version` under the address that the listed nightly `like` has."""
    if not (model := like.wheel_for(python)):
        return None
    renamed = model.filename.replace(like.version, version)
    stem, _, platforms = renamed.rpartition("-")
    # Nightlies were tagged `linux` before they were tagged `manylinux`.
    plain = f"{stem}-linux_{'aarch64' if 'aarch64' in platforms else 'x86_64'}.whl"
    for filename in dict.fromkeys((renamed, plain if "manylinux" in platforms else renamed)):
        url = f"{model.url.rpartition('/')[0]}/{quote(filename)}"
        if fetch(session, url, "HEAD") is not None:
            wheel = Wheel(filename=filename, url=url, version=version, variant=model.variant)
            return Release(package=like.package, version=version, day=nightly_day(version), wheels=(wheel,))
    return None


def sweep(
    session: requests.Session,
    like: Release,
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
        found = (find_unlisted(session, like, f"{base}.dev{day:%Y%m%d}", python) for base in bases)
        return next(filter(None, found), None)

    days = [last - timedelta(days=back) for back in range(min((last - first).days + 1, LONGEST_SPAN))]
    sample = {*days[:2], *days[:: max(1, len(days) // SAMPLED_DAYS)]}
    with ThreadPoolExecutor(8) as pool:
        if not any(pool.map(on, sample)):
            return []
        return list(filter(None, pool.map(on, reversed(days))))
