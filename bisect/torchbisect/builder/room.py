"""Whether a build's tree fits in the cache beside what the search needs meanwhile."""

import math
import shutil

from torchbisect.cache.cache import HEADROOM, Cache, gigabytes


def lack_of_room(cache: Cache, tree: str, tree_bytes: int, tool_bytes: int) -> str | None:
    """The end of a sentence on what is lacking, with the remedy. `tree` is the name of the tree's entry."""
    records = cache.records()
    sizes = {record.name: record.size for record in records}
    needed = {name for name in sizes if _is_held(cache, name)}
    # Each built wheel is run in an environment like the last one, which must not evict the tree.
    for record in [record for record in records if record.name.startswith("environments/")][-1:]:
        needed |= {record.name, *record.needs}
    own = max(tree_bytes, sizes.get(tree, 0)) + tool_bytes
    beside = sum(sizes.get(name, 0) for name in needed - {tree})
    need = f"needs {gigabytes(own)}" + (f" beside the {gigabytes(beside)} in use" if beside else "")
    if own + beside > cache.cap:
        return (
            f"{need}, and the cache's cap is {gigabytes(cache.cap)}: "
            f"raise it with --cache-size={math.ceil((own + beside) / 2**30) + 1}G."
        )
    lacking = own + beside + HEADROOM - shutil.disk_usage(cache.root).free - sum(sizes.values())
    if lacking > 0:
        return (
            f"{need}, which the cache's disk cannot hold: "
            f"free {gigabytes(lacking)} or choose another disk with --cache-dir."
        )
    return None


def _is_held(cache: Cache, name: str) -> bool:
    try:
        with cache.lock(name, wait=False):
            return False
    except BlockingIOError:
        return True
