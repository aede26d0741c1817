"""Files that a script reads and that nobody else has."""

import ast
import re

from torchbisect.pycode import syntax
from torchbisect.pycode.script import Script

_READERS = re.compile(
    r"(?:^|\.)(?:open|load|loadtxt|genfromtxt|fromfile|imread|load_file|load_image|load_library|from_file"
    r"|listdir|read_(?:image|video|file|csv|parquet|json|pickle)|decode_image|ImageFolder|DatasetFolder"
    r"|VideoReader|VideoCapture|InferenceSession|load_from_checkpoint|_load_for_lite_interpreter|Coco\w+"
    r"|ImageNet|\w*MNIST|CIFAR\d+|VOC\w+|Cityscapes|CelebA|Kinetics\d*|UCF101|SVHN|STL10)$"
)
_WRITERS = re.compile(
    r"save|write|dump|export|mkdir|makedirs|mkdtemp|Temporary|urlretrieve|download|to_csv|tofile|touch"
    r"|system",
    re.I,
)
_PLACEHOLDER = re.compile(r"path[/_]to[/_]|<[\w ]+>$|your[/_]", re.I)
# Some functions named like readers take the document itself.
_CONTENT = re.compile(r"\n|: |^[{\[]")
_JOINS_PATHS = re.compile(r"(?:^|\.)(?:Path|join|str|expanduser|abspath)$")


def missing_file(code: Script) -> str | None:
    """The first file that is read before the script has written any."""
    assigned = {
        node.targets[0].id: node.value
        for node in code.nodes
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    first, written = None, []
    for name, call in sorted(code.calls, key=lambda pair: (pair[1].lineno, pair[1].col_offset)):
        paths = [
            _path(each, assigned) for each in (*call.args, *(keyword.value for keyword in call.keywords))
        ]
        opened_to_write = name.endswith("open") and any(
            re.fullmatch(r"[wax]b?\+?", each or "") for each in paths[1:]
        )
        fetches = any(each.arg == "download" and getattr(each.value, "value", True) for each in call.keywords)
        if opened_to_write or fetches or _WRITERS.search(name.rpartition(".")[2]):
            if first is None:
                return None
            written += paths
        elif first is None and paths and paths[0] and _reads(name, paths[0]):
            first = paths[0]
    # A function that reads may be defined above the line that writes.
    return None if first in written else first


def _path(node: ast.AST, assigned: dict[str, ast.expr], depth: int = 0) -> str | None:
    """The path that an expression spells out, as far as it can be told."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    if depth > 4:
        return None
    if isinstance(node, ast.Name):
        return _path(assigned[node.id], assigned, depth + 1) if node.id in assigned else None
    if isinstance(node, ast.Subscript):
        return "named on its command line" if syntax.dotted(node.value) == "sys.argv" else None
    if isinstance(node, ast.JoinedStr):
        pieces = [
            _path(
                getattr(each, "value", each) if isinstance(each, ast.FormattedValue) else each,
                assigned,
                depth + 1,
            )
            for each in node.values[:4]
        ]
        return "".join(filter(None, pieces)) if all(pieces) else None
    if isinstance(node, ast.BinOp):
        parts = [node.left, node.right]
    elif isinstance(node, ast.Call) and _JOINS_PATHS.search(syntax.dotted(node.func)):
        parts = node.args[:4]
    else:
        return None
    texts = [_path(each, assigned, depth + 1) for each in parts]
    return "/".join(text.rstrip("/") for text in texts if text) if texts and all(texts) else None


def _reads(function: str, path: str) -> bool:
    if path.startswith(("/proc/", "/dev/", "/sys/", "http")) or re.search(r"hub\.|cpp_extension", function):
        return False
    if re.search(r"ya?ml\.load$", function) or _CONTENT.search(path):
        return False
    if function.endswith("from_pretrained"):
        return path.startswith((".", "/")) or bool(_PLACEHOLDER.search(path))
    return bool(_READERS.search(function) or _PLACEHOLDER.match(path.lstrip("/")))
