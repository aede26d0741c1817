"""Exceptions, warnings and their frames, as Python, IPython, pytest and TorchScript print them.

Text that was pasted into a report may be cut, reflowed or mixed with prose. A run's own output is `verbatim`.
"""

import re
from dataclasses import dataclass, field

from torchbisect.core.values import Frame, Raised
from torchbisect.pycode.syntax import indent_of

_PREFIX = re.compile(
    r"^(?:\[(?:rank|default)\d+\]: ?|\(\w+ pid=\d+\) |\d{4}-\d\d-\d\dT[\d:.]+Z |\[\d+,\d+\]<std\w+>:)+"
)
_PRINTED_TYPE = re.compile(r"^<class '([\w.]{1,100}(?:Error|Exception))'>:? ?")
_HEADER = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(
    r'File "(?P<file>[^"\n]{1,400})", line (?P<line>\d{1,7})(?:, in ?(?P<function>[\w<>.]*))?'
)
# `faulthandler` puts no comma before the function.
_VERBATIM_FRAME = re.compile(r' +File "(?P<file>.*)", line (?P<line>\d{1,9})(?:,? in (?P<function>.*))?$')
_OTHER_FRAMES = (
    re.compile(r"File (?P<file>\S{1,400}):(?P<line>\d{1,7}), in (?:[\w<>]+\.)*(?P<function>[\w<>]+)"),
    re.compile(r"(?P<file>Cell In ?\[\d+\]), line (?P<line>\d{1,7})(?P<function>)"),
    re.compile(r"(?P<file>\S{1,400}\.py|<ipython-input-[\w-]+>)(?P<line>) in (?P<function>[\w<>]+)"),
    re.compile(r"(?P<file>\S{1,400}\.py):(?P<line>\d{1,7}): in (?P<function>[\w<>]+)$"),
)
_ARROW = re.compile(r"-{1,6}> ?(\d{1,7}) (.*)")
_SCRIPT_PLACE = re.compile(r"(?:Compiled from code )?at (?P<file>\S{1,400}\.py):(?P<line>\d{1,7}):\d+")
_HERE = "<--- HERE"
NAMED_ERROR = r"(?:_?[A-Z]\w{0,60}(?:Error|Exception)|KeyboardInterrupt|StopIteration|BackendCompilerFailed)"
_EXCEPTION = re.compile(
    rf"(?:E {{2,}})?(?:(?:\w+\.){{0,8}}(?P<named>{NAMED_ERROR}|(?:Exception|Unsupported)(?=:))"
    r"|(?:[a-z_]\w*\.){2,8}(?P<dotted>[A-Z]\w+)(?=: ))(?::(?!:) ?(?P<message>.*)|$)"
)
_ANY_EXCEPTION = re.compile(r"(?:[\w<>]+\.){0,8}(?P<named>[A-Z][a-z]\w+|error)(?:: ?(?P<message>.*)|$)")
_VERBATIM_EXCEPTION = re.compile(r"(?:[\w<>]+\.)*(?P<named>[A-Za-z_]\w*)(?:: ?(?P<message>.*)|$)")
_INLINE = re.compile(
    rf"(?<![A-Za-z0-9_])(?<!::)(?P<type>{NAMED_ERROR}|(?<=`)Unsupported|(?<=exc\.)[A-Z]\w+): ?(?P<message>[^\n]{{0,600}})"
)
_WARNING = re.compile(
    r"(?:(?P<file>[^\n]{1,400}?):(?P<line>\d{1,7}): )?(?P<type>(?:[A-Z]\w{0,60})?Warning): (?P<message>.*)"
)
NATIVE_WARNING = re.compile(
    r"\[W(?=[ \d])[^\]\n]{0,100}?(?: (?P<file>[\w.]+):(?P<line>\d{1,9}))?\] "
    r"(?P<label>Warning: )?(?P<message>.*)"
)
_OPENING = re.compile(
    r"=+ (?:FAILURES|ERRORS) =+$|\w+ +Traceback \(most|(?:FAIL|ERROR): test|Exception ignored"
)
_NOT_MESSAGE = re.compile(
    r"During handling of|The above exception|(?:Original )?Traceback|Exception raised from|frame #|>>>|\$ "
    r"|[-=_]{5,}|\S+\.py:\d+: \w+$|Process finished|Segmentation fault|Aborted"
)
# Launchers report a worker's failure with an exception of their own, after the one that matters.
_MESSENGERS = frozenset({"ChildFailedError", "CalledProcessError"})


@dataclass
class Log:
    exceptions: list[Raised] = field(default_factory=list)
    warnings: list[Raised] = field(default_factory=list)
    stacks: list[tuple[Frame, ...]] = field(default_factory=list)
    """Each traceback's frames, then the places that TorchScript marks; innermost last."""


def bare(line: str) -> str:
    """Less what launchers and CI put in front of each line, and with a printed type as a traceback has it."""
    return _PRINTED_TYPE.sub(r"\1: ", _PREFIX.sub("", line))


def is_frame(text: str) -> bool:
    return bool(_FRAME.search(text) or _SCRIPT_PLACE.match(text) or any(p.match(text) for p in _OTHER_FRAMES))


def is_exception(text: str) -> bool:
    return bool(_EXCEPTION.match(text))


def is_warning(text: str) -> bool:
    return bool(NATIVE_WARNING.match(text) or ("Warning: " in text and _WARNING.match(text)))


def begins_error(text: str) -> bool:
    return bool(_HEADER.search(text) or _OPENING.match(text)) or is_frame(text) or is_exception(text)


def last_raised(exceptions: list[Raised]) -> Raised | None:
    own = [each for each in exceptions if each.type not in _MESSENGERS] or exceptions
    if not own:
        return None
    # A summary at the end of a log repeats the exception, shortened and without its frames.
    fuller = (each for each in reversed(own) if each.type == own[-1].type and each.frames)
    return next(fuller, own[-1])


def inline_exceptions(text: str) -> list[tuple[int, Raised]]:
    """`SomeError: message` inside a sentence or comment, with where it starts."""
    found = []
    for each in _INLINE.finditer(text):
        message, before = each["message"], text[max(0, each.start() - 60) : each.start()].rstrip("._")
        opener = re.sub(r"[\w.]+$", "", before)[-1:]
        closer = opener if opener in ("`", '"', "*") else "`" if before.count("`") % 2 else ""
        if closer and closer in message:
            message = message[: message.index(closer)]
        if message.strip():
            found.append((each.start(), Raised(type=each["type"], message=message.strip())))
    return found


def read_log(text: str) -> Log:
    return _read([part for line in text.split("\n") for part in _unflatten(bare(line))], verbatim=False)


def read_verbatim(lines: list[str]) -> Log:
    """One traceback as Python printed it. Any name can be its exception, and the message runs to the end."""
    return _read(lines, verbatim=True)


def _read(lines: list[str], *, verbatim: bool) -> Log:
    reader = _Reader(lines, verbatim)
    for at in range(len(lines)):
        reader.read(at)
    reader.close()
    return reader.log


def _unflatten(line: str) -> list[str]:
    """A traceback pasted without a fence is often joined into one line."""
    frames = list(_FRAME.finditer(line))
    if not frames or (len(frames) == 1 and not line[frames[0].end() :].strip()):
        return [line]
    parts = [line[: frames[0].start()].strip()]
    for frame, end in zip(frames, [*(each.start() for each in frames[1:]), len(line)], strict=True):
        rest = line[frame.end() : end].strip()
        error = _INLINE.search(rest)
        source = rest[: error.start()] if error else rest
        parts += ["  " + frame[0], "    " + (source.rpartition(" ")[0] if source.endswith(".") else source)]
        if error:
            parts.append(re.split(r" Exception (?:ignored|\w+Error)", rest[error.start() :])[0])
    return parts


class _Reader:
    def __init__(self, lines: list[str], verbatim: bool) -> None:
        self.lines, self.verbatim = lines, verbatim
        self.log = Log()
        self.frames: list[Frame] = []
        self.margin: int | None = None
        """The indentation of the open traceback's first line."""
        self.ignored = False
        self.marked: list[Frame] = []
        self.message_end = 0

    def read(self, at: int) -> None:
        text = self.lines[at].strip()
        if at < self.message_end or not text:
            return
        if self.verbatim:
            self._verbatim(at)
        elif text.startswith("Exception ignored"):
            self.ignored = True
        elif _HEADER.search(text):
            self.close()
            self.margin = indent_of(self.lines[at])
        elif text.endswith(_HERE):
            self._mark(at)
        elif self._frame(at, text):
            pass
        elif (arrow := _ARROW.match(text)) and self.frames:
            self.frames[-1] = self.frames[-1].but(line=int(arrow[1]), source=arrow[2].strip())
        elif found := _EXCEPTION.match(text) or self._unusual_exception(at, text):
            self._exception(at, found)
        elif text.startswith("E ") and text[1:].lstrip().startswith("assert "):
            self.log.exceptions.append(Raised(type="AssertionError", message=text[1:].strip()))
        elif is_warning(text):
            self._warning(at, text)

    def close(self) -> None:
        if self.marked:
            outer = self.log.stacks.pop() if self.log.stacks and self._last_had_frames() else ()
            self.log.stacks.append((*outer, *reversed(self.marked)))
        elif self.frames and (self.margin is not None or not self.log.exceptions):
            self.log.stacks.append(tuple(self.frames))
        self.frames, self.marked = [], []

    def _last_had_frames(self) -> bool:
        return bool(self.log.exceptions and self.log.exceptions[-1].frames)

    def _frame(self, at: int, text: str) -> bool:
        if place := _SCRIPT_PLACE.match(text):
            self.frames.append(Frame(file=place["file"], line=int(place["line"])))
            return True
        found = _FRAME.search(text) or next(filter(None, (p.match(text) for p in _OTHER_FRAMES)), None)
        if not found:
            return False
        self._add_frame(at, found)
        return True

    def _verbatim(self, at: int) -> None:
        if found := _VERBATIM_FRAME.match(self.lines[at]):
            self._add_frame(at, found)
        elif found := _VERBATIM_EXCEPTION.match(self.lines[at]):
            self._exception(at, found)

    def _add_frame(self, at: int, found: re.Match[str]) -> None:
        below = self.lines[at + 1] if at + 1 < len(self.lines) else ""
        source = below.strip()
        if self.verbatim:
            source = source if indent_of(below) > indent_of(self.lines[at]) else ""
        elif begins_error(source) or re.match(r"\d+ |-+>", source):
            source = ""
        line, function = int(found["line"] or 0), found["function"] or ""
        self.frames.append(Frame(file=found["file"], line=line, function=function, source=source))

    def _mark(self, at: int) -> None:
        if self.frames:
            self.marked.append(self.frames.pop().but(source=self.lines[at - 1].strip()))

    def _unusual_exception(self, at: int, text: str) -> re.Match[str] | None:
        """Any class can be raised, but only its place at the end of a traceback tells so."""
        if self.frames and indent_of(self.lines[at]) == self.margin and self.lines[at - 1].startswith(" "):
            return _ANY_EXCEPTION.match(text)
        return None

    def _exception(self, at: int, found: re.Match[str]) -> None:
        message = [found["message"] or ""]
        end, from_pytest = at + 1, found[0].startswith("E  ")
        if self.verbatim:
            message, end = [*message, *self.lines[end:]], len(self.lines)
        while end < min(len(self.lines), at + 40):
            text = self.lines[end].strip()
            if from_pytest and not text.startswith("E"):
                break
            if (not text and any(message)) or _NOT_MESSAGE.match(text) or is_frame(text) or _HERE in text:
                break
            message.append(text[1:].strip() if from_pytest else self.lines[end])
            end += 1
        self.message_end = end
        frames, self.frames = tuple(self.frames), []
        self.close()
        if not self.ignored:
            name = found["named"] or found["dotted"]
            self.log.exceptions.append(Raised(type=name, message="\n".join(message).strip(), frames=frames))
            self.log.stacks += [frames] if frames else []
        self.margin, self.ignored = None, False

    def _warning(self, at: int, text: str) -> None:
        if native := NATIVE_WARNING.match(text):
            self.log.warnings.append(Raised(type="UserWarning", message=native["message"]))
        elif found := _WARNING.match(text):
            below = self.lines[at + 1] if at + 1 < len(self.lines) else ""
            quoted = indent_of(below) > indent_of(self.lines[at]) or below.startswith("warnings.warn")
            frames = []
            if found["file"]:
                source = below.strip() if quoted else ""
                frames.append(Frame(file=found["file"], line=int(found["line"]), source=source))
            self.log.warnings.append(
                Raised(type=found["type"], message=found["message"], frames=tuple(frames))
            )
