"""A test suite that an upgrade has broken, taken to its few causes."""

from torchbisect.suite.conduct import explain_suite
from torchbisect.suite.model import Cause, SuiteVerdict

__all__ = ["Cause", "SuiteVerdict", "explain_suite"]
