"""From a bug report to the release and commit that caused or cured it.

The public Python interface is `__version__` alone. Programs use the `bisect` command and its JSON.
"""

__all__ = ["__version__"]
__version__ = "0.1.0"
