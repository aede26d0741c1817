"""One package's page on one index, HTML or JSON, as a list of wheels."""

import re
from collections.abc import Iterator
from datetime import date
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, ProjectPage, RepositoryPage

from torchbisect.cache.cache import Cache
from torchbisect.catalog.http import fetch
from torchbisect.catalog.memos import remembered
from torchbisect.catalog.release import Wheel
from torchbisect.core.errors import Fault
from torchbisect.core.masking import mask
from torchbisect.core.values import Value

# As long as PyTorch's index lets its release pages be cached.
PAGE_SECONDS = 600
_VARIANT = re.compile(r"cpu|cu\d+|rocm[\d.]+|xpu")


class Page(Value):
    exists: bool
    wheels: tuple[Wheel, ...] = ()


def read_page(session: requests.Session, cache: Cache, url: str, package: str) -> Page:
    """The wheels that are listed and not yanked."""

    def download() -> str:
        response = fetch(session, url, headers={"Accept": ACCEPT_JSON_PREFERRED})
        if response is None:
            return Page(exists=False).model_dump_json()
        try:
            wheels = [
                _wheel(file, day, package) for file, day in _files(response, package) if not file.is_yanked
            ]
        except ValueError:
            raise Fault(f"{mask(url)} is not a page of a package index.") from None
        return Page(exists=True, wheels=tuple(filter(None, wheels))).model_dump_json(exclude_defaults=True)

    return Page.model_validate_json(remembered(cache, "pages", url, download, max_age=PAGE_SECONDS))


def _files(response: requests.Response, package: str) -> Iterator[tuple[DistributionPackage, date | None]]:
    if "json" in response.headers.get("Content-Type", ""):
        for file in ProjectPage.from_json_data(response.json(), response.url).packages:
            yield file, file.upload_time.date() if file.upload_time else None
        return
    for link in RepositoryPage.from_html(response.content, response.url).links:
        stamp = re.match(r"\d{4}-\d\d-\d\d", str(link.attrs.get("data-upload-time", "")))
        yield DistributionPackage.from_link(link, package), date.fromisoformat(stamp[0]) if stamp else None


def _wheel(file: DistributionPackage, uploaded: date | None, package: str) -> Wheel | None:
    try:
        name, version, _, _ = parse_wheel_filename(file.filename)
    except InvalidWheelFilename:
        return None
    if name != package:
        return None
    # Old wheels have no local part: only their folder tells the variant.
    folder = unquote(urlsplit(file.url).path).split("/")[-2]
    return Wheel(
        filename=file.filename,
        url=file.url,
        version=version.public,
        variant=next((text for text in (folder, version.local or "") if _VARIANT.fullmatch(text)), None),
        sha256=file.digests.get("sha256"),
        size=file.size,
        uploaded=uploaded,
        requires_python=file.requires_python,
        has_metadata=bool(file.has_metadata),
    )
