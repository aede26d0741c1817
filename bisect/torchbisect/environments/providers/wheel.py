"""A published wheel as it is. Every other provider starts from this one and overrides what it changes."""

from contextlib import ExitStack
from pathlib import Path

from torchbisect.core.probe import Source
from torchbisect.environments.plan import Plan
from torchbisect.environments.uv import Locked


class Provider:
    def identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        """All that affects the result beyond `source` and the plan's wheels. It goes into the journal's key."""
        return ()

    def local_identity(self, source: Source, plan: Plan) -> tuple[str, ...]:
        """What else decides the installed files. It goes only into the environment's key, so it may be slow."""
        return ()

    def is_ready(self, source: Source, plan: Plan) -> bool:
        """Whether `cost` is nothing. It is asked of every commit in a range, so it must be quick."""
        return True

    def cost(self, source: Source, plan: Plan) -> float:
        """Seconds of work that installing would take now, downloads apart."""
        return 0.0

    def refusal(self, source: Source, plan: Plan) -> str | None:
        """Why it cannot be installed on this machine, whatever the budget."""
        return None

    def wheel(self, source: Source, plan: Plan, planned: Locked, held: ExitStack) -> Locked:
        """The wheel to unpack in place of the planned one."""
        return planned

    def install(self, source: Source, plan: Plan, site_packages: Path) -> None:
        """Change the unpacked files, or raise `Unavailable`. They are hard links: unlink one before writing it."""
