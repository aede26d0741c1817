"""From the text of a bug report to a `Report`: script, versions, device and symptom."""

from torchbisect.profiles import Profiles
from torchbisect.report.extraction import extract_json
from torchbisect.report.model import Report, Repro
from torchbisect.report.reader import read_script, read_text, read_thread, with_script
from torchbisect.report.sources.loading import follow_links, read_source
from torchbisect.report.sources.thread import Post

__all__ = [
    "Post",
    "Profiles",
    "Report",
    "Repro",
    "extract_json",
    "follow_links",
    "read_script",
    "read_source",
    "read_text",
    "read_thread",
    "with_script",
]
