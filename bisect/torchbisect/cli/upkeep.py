"""`bisect cache`."""

import json
from collections import Counter
from typing import Any

import click

from torchbisect.cache.cache import Cache, gigabytes
from torchbisect.cli.flags import given
from torchbisect.options import parse_options, with_environment


def show_cache(values: dict[str, Any], *, clear: bool, as_json: bool) -> int:
    options = with_environment(parse_options(given(values)))
    cache = Cache(options.cache_dir, options.cache_size)
    freed = cache.clear() if clear else 0
    sizes: Counter[str] = Counter()
    for record in cache.records():
        sizes[record.name.partition("/")[0]] += record.size
    if as_json:
        facts = {
            "schema": 1,
            "folder": str(cache.folder),
            "cap": cache.cap,
            "used": sizes.total(),
            "freed": freed,
        }
        click.echo(json.dumps(facts | {"kinds": sizes}, indent=2))
        return 0
    if clear:
        click.echo(f"Freed {gigabytes(freed)}.")
    click.echo(f"{cache.folder} holds {gigabytes(sizes.total())}; its cap is {gigabytes(cache.cap)}.")
    for kind, size in sizes.most_common():
        click.echo(f"  {kind:<14}{gigabytes(size):>10}")
    return 0
