"""The device that the code needs, which is not always the one that the reporter owns."""

import ast
import re
from typing import Literal

from torchbisect.core.values import Hardware
from torchbisect.pycode.script import Script
from torchbisect.report.prose import english
from torchbisect.report.structure.pieces import Message, Piece

Needed = Literal["cpu", "cuda", "mps", "other"]

_IN_WORDS: dict[Needed, re.Pattern[str]] = {
    "mps": re.compile(r"\bmps\b|\bmetal\b|apple (?:silicon )?gpu", re.I),
    "other": re.compile(
        r"\b(?:rocm|xpu|xla|tpus?|hpu|npu|vulkan|directml|MI\d{3}X?|hip error|amd gpus?|intel arc)\b", re.I
    ),
    "cuda": re.compile(
        r"(?<![a-z])cuda(?![a-z\d])(?![ /:=]{0,3}(?:version|toolkit|v?\d+\.\d|1\d\b|cudnn))"
        r"|\b(?:cudnn|cublas|nccl)(?![ :]{0,3}(?:version|v?\d))|\bgpus?\b|\b[AHV]100|\bA10G",
        re.I,
    ),
}
_KEY_AND_VALUE = re.compile(r"[\s*-]{0,8}(?:\[\w+\] |[A-Za-z][\w ()/,.`*-]{0,70}:(?: |$))")
_ON_CPU = re.compile(
    r"\bcpu[- ]only\b|\bonly on (?:the )?cpu|\bno gpu|\bon (?:the )?cpu (?:too|as well)", re.I
)
_DEVICE = re.compile(r"(cuda|mps|xpu|xla|hpu|npu|vulkan)(?::\S{0,12})?|nccl|torch\.cuda\.\w+Tensor")
_ASKS = re.compile(r"\b(cuda|mps|xpu)\.(?:is_available|device_count)$")
_USES = re.compile(r"\.(cuda|xpu)$|torch\.(cuda|mps|xpu)\.(?!manual_seed|empty_cache|is_|amp)|(xla)_device")


def device_of_script(
    script: str, hardware: Hardware, variant: str | None, *, had_cuda: bool | None = None
) -> Needed:
    """Code that picks an accelerator when there is one needs what the reporter had."""
    code = Script.of(script)
    named, optional = _devices_in(code) if code else (set(), set())
    had = {
        "cuda": bool(hardware.gpus) and variant != "cpu" if had_cuda is None else had_cuda,
        "mps": bool(re.search(r"mac|Apple|^M\d", f"{hardware.cpu} {hardware.os}", re.I)),
        "xpu": variant == "xpu",
    }
    needed = {name for name in named if name not in optional or had[name]}
    if "cuda" in needed and not ("mps" in needed and had["mps"]):
        amd = (variant or "").startswith("rocm") or any(
            re.search(r"AMD|Radeon|MI\d", gpu) for gpu in hardware.gpus
        )
        return "other" if amd else "cuda"
    return "mps" if "mps" in needed else "other" if needed else "cpu"


def _devices_in(code: Script) -> tuple[set[str], set[str]]:
    """The devices that it uses, and those that it first asks about."""
    named, optional = set(), set()
    texts = [node for node in code.nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    labels = {each for node in code.nodes if isinstance(node, ast.Compare) for each in node.comparators}
    labels |= {each for name, call in code.calls if name == "print" for each in call.args}
    options = (
        each.value for _, call in code.calls for each in call.keywords if each.arg in ("choices", "help")
    )
    labels |= {each for option in options for each in getattr(option, "elts", [option])}
    for node in texts:
        if node not in labels and (found := _DEVICE.fullmatch(str(node.value))):
            named.add(found[1] or "cuda")
    for name, call in code.calls:
        by_number = (
            each.arg == "device" and type(getattr(each.value, "value", "")) is int for each in call.keywords
        )
        if found := _ASKS.search(name):
            optional.add(found[1])
        elif found := _USES.search(name):
            named.add(found[1] or found[2] or found[3])
        elif any(by_number):
            named.add("cuda")
    if any(re.match(r"triton\.jit", each) for each in re.findall(r"@([\w.]{1,20})", code.text)):
        named.add("cuda")
    asserted = (ast.walk(node) for node in code.nodes if isinstance(node, ast.Assert))
    if any(getattr(each, "attr", "") == "is_available" for nodes in asserted for each in nodes):
        optional.clear()
    return named, optional


def had_cuda(text: str, said: Needed) -> bool | None:
    stated = re.search(r"Is CUDA available: (\w+)", text)
    return stated[1] in ("True", "Yes") if stated else True if said == "cuda" else None


def device_in_words(title: str, messages: list[Message]) -> Needed:
    """With no script to go by: the device that the title, the errors and the fragments speak of."""
    texts = [(title, 3), *(_evidence(piece) for message in messages for piece in message.pieces)]
    scores = {
        device: sum(
            weight * min(2, sum(not english.negated(text, each.start()) for each in pattern.finditer(text)))
            for text, weight in texts
        )
        for device, pattern in _IN_WORDS.items()
    }
    # "GPU" and even "cuda" are also said of other makers' devices.
    for device in ("mps", "other"):
        if scores[device] and 3 * scores[device] >= scores["cuda"]:
            return device
    on_cpu = any(_ON_CPU.search(text) for text, _ in texts)
    return "cuda" if scores["cuda"] > 2 * on_cpu else "cpu"


def _evidence(piece: Piece) -> tuple[str, int]:
    """The part of a piece that tells of the failure and not of the machine, and its weight."""
    lines = piece.text.split("\n")
    if piece.kind in ("code", "error", "command"):
        return "\n".join(
            line
            for line in lines
            if not re.search(r"is_available|install |site-packages|used to build|: N/A", line)
        ), 2
    if piece.kind == "output":
        return "\n".join(line for line in lines if "::" in line or "device=" in line), 1
    if piece.kind != "prose" or re.match(r"(?i)versions?|env|system", piece.heading):
        return "", 0
    told = (
        line
        for line in lines
        if not _KEY_AND_VALUE.match(line) or line.startswith("Platforms") or len(line.split()) > 9
    )
    return "\n".join(told), 1
