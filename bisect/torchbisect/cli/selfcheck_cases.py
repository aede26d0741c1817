"""The specs of `bisect doctor --full`, whose outcomes are known."""

from typing import NamedTuple


class Regression(NamedTuple):
    package: str
    good: str
    bad: str
    commit: str
    variant: str
    """The newest CUDA build that both releases have."""
    spec: str


class GpuCase(NamedTuple):
    name: str
    fails: bool
    shows: str
    spec: str


def _spec(check: str, script: str) -> str:
    return f"# /// script\n# [tool.bisect]\n# check = {check}\n# ///\n{script}"


# The commit makes the decoder read an attribute of its first layer. It is in Python, so nothing is compiled.
REGRESSION = Regression(
    "torch",
    "2.0.1",
    "2.1.0",
    "11b753af01d110011a16db9dda2bee799ef967c9",
    "cu118",
    _spec(
        """{ raises = "AttributeError", message = "has no attribute 'self_attn'" }""",
        """
import torch


class Doubling(torch.nn.Module):
    def forward(self, target, memory, **masks):
        return target * 2


ones = torch.ones(3, 2, 4, device="cuda" if torch.cuda.is_available() else "cpu")
print(torch.nn.TransformerDecoder(Doubling(), num_layers=2)(ones, ones).sum().item())
""",
    ),
)

NIGHTLY = _spec('{ should_print = "45" }', "import torch\n\nprint(torch.arange(10).sum().item())\n")

# Small whole numbers are exact in every precision that a card may choose.
GPU_CASES = (
    GpuCase(
        "GPU result",
        False,
        "A matrix product agrees with the CPU's",
        _spec(
            '{ differs_from = "cpu" }',
            """
import torch

numbers = torch.arange(9.0, device="cuda").reshape(3, 3)
print((numbers @ numbers).tolist())
""",
        ),
    ),
    GpuCase(
        "GPU failure",
        True,
        "A kernel's failed assertion is seen as the failure",
        _spec(
            '{ logs = "device-side assert triggered" }',
            """
import torch

numbers = torch.arange(9.0, device="cuda")
print(numbers[torch.tensor([99], device="cuda")].tolist())
""",
        ),
    ),
    GpuCase(
        "GPU compiler",
        False,
        "A kernel from torch.compile agrees with eager mode",
        _spec(
            '{ differs_from = "eager" }',
            """
import torch

numbers = torch.arange(9.0, device="cuda")
print(torch.compile(lambda given: given * given + 1)(numbers).tolist())
""",
        ),
    ),
)

# A public report with a script in its text.
ISSUE = "https://github.com/pytorch/vision/issues/1675"
