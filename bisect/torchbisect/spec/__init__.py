"""What to run, on which versions, and what counts as the failure: one value, written as a PEP 723 script."""

from torchbisect.spec.model import Spec
from torchbisect.spec.proposals import propose, stated
from torchbisect.spec.reading import read_spec
from torchbisect.spec.writing import write_spec

__all__ = ["Spec", "propose", "read_spec", "stated", "write_spec"]
