"""The reporter's machine and build, and the device that the code needs."""

import ast
import re
from typing import Literal

from torchbisect.report import prose
from torchbisect.report.analysis import Code
from torchbisect.report.pieces import Message
from torchbisect.values import Hardware

Needed = Literal["cpu", "cuda", "mps", "other"]

_ABSENT = re.compile(r"(?:n/?a|none|no\b.*|could not collect|-+|)", re.I)
_GPU = re.compile(
    r"(?<![\w.-])(?:(?P<count>\d{1,2}|two|four|eight) ?[x\u00d7]? ?)?(?P<model>(?:NVIDIA |Tesla |GeForce |Quadro ){0,2}"
    r"(?:[RG]TX ?A?\d{3,4}(?: ?Ti| Super)?|[AHVPB]100|G?[HB]200|[AH]800|A10G?|A[34]0|A[456]000|L40?S?|T4|K80|Titan \w+|MI\d{3}X?))s?(?![A-Za-z\d])"
)
_OS = re.compile(
    r"\b(?:(?:Ubuntu|Debian|CentOS|RHEL|Fedora|Rocky|macOS|Mac ?OS ?X?|Windows|Win)(?: ?\d+(?:\.\d+){0,2})?|Linux|MacBook|Mac)\b",
    re.I,
)
_CPU = re.compile(
    r"\b(?:Xeon(?: \w+)? \d{4}\w*|EPYC \d\w+|Ryzen \d \d{4}\w*|i[3579]-\d{4,5}\w*|(?:Apple )?M[1-5](?: (?:Pro|Max|Ultra))?|Graviton ?\d?)\b"
)
_COUNTS = {"two": 2, "four": 4, "eight": 8}
_IN_WORDS: dict[Needed, re.Pattern[str]] = {
    "mps": re.compile(r"\bmps\b|\bmetal\b|apple (?:silicon )?gpu", re.I),
    "other": re.compile(
        r"\b(?:rocm|xpu|xla|tpus?|hpu|npu|vulkan|directml|MI\d{3}X?|hip error|amd gpus?|intel arc)\b", re.I
    ),
    "cuda": re.compile(
        r"\bcuda\b(?![ /:=]*(?:version|toolkit|v?\d+\.\d|1\d\b|cudnn))|\b(?:cudnn|cublas|nccl)(?![ :]*(?:version|v?\d))|\bgpus?\b|\b[AHV]100|\bA10G",
        re.I,
    ),
}
_KEY_AND_VALUE = re.compile(r"^[\s*-]{0,8}(?:\[\w+\] .*|[A-Za-z][\w ()/,.`*-]{0,70}:(?: .*)?)$")


def _field(text: str, key: str) -> str:
    found = re.search(rf"^[ \t*-]{{0,8}}(?:{key})\**:[ \t*]{{0,60}}(.{{0,200}})", text, re.M | re.I)
    return "" if not found or _ABSENT.fullmatch(found[1].strip()) else found[1].strip()


def read_hardware(text: str) -> Hardware:
    """`text` is what the reporter wrote, less code."""
    gpus = [
        re.sub(r" \(UUID.*", "", name)
        for name in dict(re.findall(r"\bGPU (\d{1,2}): (.{1,100})", text)).values()
    ]
    if not gpus and (named := _GPU.search(text)):
        count = named["count"] or "1"
        gpus = [named["model"]] * min(16, _COUNTS.get(count) or int(count) or 1)
    elif not gpus and (given := _field(text, "GPU models and configuration|GPU")):
        gpus = [given]
    size = (
        re.search(r"(?<![\d.])(\d{1,3}(?:\.\d+)?) ?Gi?B", " ".join(gpus[:1]))
        or re.search(
            r"(?:total capaci?ty of |(?:[AHV]100|[RG]TX ?\d{4}|T4)[ (,-]{1,3})(\d{1,3}(?:\.\d+)?) ?Gi?B", text
        )
        or re.search(r"(?<![\d.])(\d{1,3}(?:\.\d+)?) GiB total capacity", text)
    )
    system = _field(text, r"OS(?: \(e\.g\., Linux\))?|Operating System") or _first(_OS, text)
    architecture = _first(
        re.compile(r"\b(?:x86[_-]64|aarch64|arm64|AMD64|ppc64le|s390x)\b"), f"{system}\n{text}"
    )
    driver = re.search(r"\bdriver(?: version)?:? (\d{3}\.\d+(?:\.\d+)?)", text, re.I)
    return Hardware(
        os=re.sub(r" \((?:x86_64|aarch64|arm64)\)$", "", system),
        architecture={"x86-64": "x86_64", "AMD64": "x86_64", "arm64": "aarch64"}.get(
            architecture, architecture
        ),
        cpu=_field(text, "Model name") or _first(_CPU, text),
        gpus=tuple(gpus),
        gpu_memory_mb=round(float(size[1]) * 1024) if size else None,
        driver=driver[1] if driver else "",
    )


def _first(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    return found[0] if found else ""


def read_variant(text: str, local: str) -> str | None:
    """The build of torch: it follows the CUDA that torch was built with, not the one installed."""
    if found := re.match(r"cpu|cu\d{2,3}|rocm[\d.]+|xpu", local):
        return found[0]
    if found := re.match(r"(\d+\.\d+)", _field(text, "ROCM used to build PyTorch")):
        return f"rocm{found[1]}"
    if found := re.match(r"(\d+)\.(\d)", _field(text, "CUDA used to build PyTorch")):
        return f"cu{found[1]}{found[2]}"
    if re.search(
        r"CUDA used to build PyTorch: None|\bcpu(?:-only)? (?:wheels?|build)|\bcpuonly\b", text, re.I
    ):
        return "cpu"
    found = re.search(r"/whl/(?:nightly/)?(cpu|cu\d{2,3})\b", text)
    return found[1] if found else None


def device_of_script(
    script: str, hardware: Hardware, variant: str | None, *, had_cuda: bool | None = None
) -> Needed:
    """Code that picks an accelerator when there is one needs what the reporter had."""
    code = Code.of(script)
    named, optional = set(), set()
    for node in code.nodes if code else ():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if found := re.fullmatch(r"(cuda|mps|xpu|xla|hpu|npu|vulkan)(?::\S{0,12})?|(nccl)", node.value):
                named.add(found[1] or "cuda")
        elif (
            isinstance(node, ast.keyword)
            and node.arg == "device"
            and type(getattr(node.value, "value", "")) is int
        ):
            named.add("cuda")
    for name, _ in code.calls if code else ():
        if found := re.search(r"\b(cuda|mps|xpu)\.(?:is_available|device_count)$", name):
            optional.add(found[1])
        elif found := re.search(
            r"\.(cuda|xpu)$|torch\.(cuda|mps|xpu)\.(?!manual_seed|empty_cache|is_|amp)|(xla)_device", name
        ):
            named.add(found[1] or found[2] or found[3])
    if had_cuda is None:
        had_cuda = bool(hardware.gpus) and variant != "cpu"
    had = {
        "cuda": had_cuda,
        "mps": bool(re.search(r"mac|Apple|^M\d", f"{hardware.cpu} {hardware.os}", re.I)),
        "xpu": variant == "xpu",
    }
    needed = {name for name in named if name not in optional or had[name]}
    if "cuda" in needed and ("mps" not in needed or not had["mps"]):
        amd = (variant or "").startswith("rocm") or any(
            re.search(r"AMD|Radeon|MI\d", gpu) for gpu in hardware.gpus
        )
        return "other" if amd else "cuda"
    return "mps" if "mps" in needed else "other" if needed else "cpu"


def had_cuda(text: str, said: Needed) -> bool | None:
    stated = re.search(r"Is CUDA available: (\w+)", text)
    return stated[1] in ("True", "Yes") if stated else True if said == "cuda" else None


def device_in_words(title: str, messages: list[Message]) -> Needed:
    """With no script to go by: the device that the title, the errors and the fragments speak of."""
    scores: dict[Needed, int] = dict.fromkeys(_IN_WORDS, 0)
    texts = [(title, 3)]
    for piece in (piece for message in messages for piece in message.pieces):
        if piece.kind in ("code", "error", "command"):
            texts.append((re.sub(r"(?m)^.*(?:is_available|install |site-packages).*$", "", piece.text), 2))
        elif piece.kind == "prose" and not re.match(r"(?i)versions?|env|system", piece.heading):
            lines = (
                line
                for line in piece.text.split("\n")
                if not _KEY_AND_VALUE.match(line) or line.startswith("Platforms") or len(line.split()) > 9
            )
            texts.append(("\n".join(lines), 1))
    for text, weight in texts:
        for device, pattern in _IN_WORDS.items():
            scores[device] += weight * min(
                2, sum(not prose.negated(text, each.start()) for each in pattern.finditer(text))
            )
    # "GPU" and even "cuda" are also said of other makers' devices.
    for device in ("mps", "other"):
        if scores[device] and 3 * scores[device] >= scores["cuda"]:
            return device
    on_cpu = any(
        re.search(
            r"\bcpu[- ]only\b|\bonly on (?:the )?cpu|\bno gpu|\bon (?:the )?cpu (?:too|as well)", text, re.I
        )
        for text, _ in texts
    )
    return "cuda" if scores["cuda"] > 2 * on_cpu else "cpu"
