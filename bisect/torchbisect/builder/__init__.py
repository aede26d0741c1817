"""From a commit to a wheel, by the repository's own build entry point."""

from torchbisect.builder.builder import Builder
from torchbisect.builder.request import BuildRequest

__all__ = ["BuildRequest", "Builder"]
