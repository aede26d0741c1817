from datetime import date

from torchbisect.core.values import Value


class BuildRequest(Value):
    package: str
    commit: str
    """A full hash. It names the kept wheel, so a branch's name would not do."""
    python: str
    era: date
    """Picks the compiler and the build's dependencies. Commits with one era share a tree and ccache."""
    requirements: tuple[str, ...] = ()
    """Held packages that the build needs. They override what the repository asks for."""
    variant: str = "cpu"
