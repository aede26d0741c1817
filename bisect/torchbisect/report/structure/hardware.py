"""The reporter's machine and build of torch."""

import re

from torchbisect.core.values import Hardware

_ABSENT = re.compile(r"(?:n/?a|none|no\b.*|could not collect|-+|)", re.I)
_GPU = re.compile(
    r"(?<![\w.-])(?:(?P<count>\d{1,2}|two|four|eight) ?[x\u00d7]? ?)?(?P<model>(?:NVIDIA |Tesla |GeForce "
    r"|Quadro ){0,2}(?:[RG]TX ?A?\d{3,4}(?: ?Ti| Super)?|[AHVPB]100|G?[HB]200|[AH]800|A10G?|A[34]0"
    r"|A[456]000|L40?S?|T4|K80|Titan \w+|MI\d{3}X?))s?(?![A-Za-z\d])"
)
_OS = re.compile(
    r"\b(?:(?:Ubuntu|Debian|CentOS|RHEL|Fedora|Rocky|macOS|Mac ?OS ?X?|Windows|Win)(?: ?\d+(?:\.\d+){0,2})?"
    r"|Linux|MacBook|Mac)\b",
    re.I,
)
_CPU = re.compile(
    r"\b(?:Xeon(?: \w+)? \d{4}\w*|EPYC \d\w+|Ryzen \d \d{4}\w*|i[3579]-\d{4,5}\w*"
    r"|(?:Apple )?M[1-5](?: (?:Pro|Max|Ultra))?|Graviton ?\d?)\b"
)
_COUNTS = {"two": 2, "four": 4, "eight": 8}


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
