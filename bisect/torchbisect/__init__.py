"""From a bug report to the release and commit that caused or fixed it.

Programs use the `bisect` command and its JSON, or `torchbisect.engine`. The manual lists what
stays compatible.
"""

__all__ = ["__version__"]
__version__ = "0.2.0"
