"""Fatal signals, as shells, runtimes and sanitizers report them."""

import re

_SIGNALS = {
    "SIGSEGV": (
        r"segmentation (?:fault|violation)|seg-? ?fault\w*|SIGSEGV|access violation|0xC0000005|-1073741819"
        r"|\bSEGV\b|(?:code|status):? \(?(?:139|-11)\b|signal 11\b"
    ),
    "SIGFPE": r"floating[ -]point exception|\b(?:SIG)?FPE\b|(?:code|status):? (?:136|-8)\b",
    "SIGILL": r"illegal (?:hardware )?instruction|SIGILL|-1073741795|(?:code|status):? (?:132|-4)\b",
    "SIGBUS": r"bus error|SIGBUS|(?:code|status):? (?:135|-7)\b",
    "SIGABRT": (
        r"^ {0,8}aborted\.?$|aborted \(core|abort trap|zsh: abort|SIGABRT|terminate called"
        r"|terminating (?:with|due to) uncaught|double free|free\(\): \w+|malloc\(\): \w+"
        r"|corrupted (?:size|double)|failed assertion|(?:code|status):? (?:134|-6)\b|signal 6\b"
    ),
    "": (
        r"core dump\w*|dumps core|Fatal Python error|Windows fatal exception|AddressSanitizer"
        r"|heap[- ]buffer[- ]overflow|0xC0000\w{3}|-10737\d{5}|\b32212\d{5}\b|stack smashing|trace/BPT trap|SIGTRAP"
        r"|kernel (?:died|dies|has died|appears to have died|restarts)"
    ),
}
_PATTERNS = {name: re.compile(pattern, re.I | re.M) for name, pattern in _SIGNALS.items()}
ANY = "|".join(_SIGNALS.values())


def signal_in(text: str) -> str | None:
    """The signal's name, "" for a crash that names none, or None."""
    text = re.sub(r"\b[\w-]{1,80}\.py\b", "", text)  # People name a script after what it once did.
    return next((name for name, pattern in _PATTERNS.items() if pattern.search(text)), None)
