"""A sweep beside separate runs: python benchmarks/sweep.py [FOLDER] [FLAGS]

Each side starts from an empty cache of its own, and the separate runs share theirs. Both stop at releases. Without
a folder, 20 reports are made up from NumPy's own changes, so that real wheels are fetched and run.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

# Names that NumPy 2.0 took out, which still fail, and names that 1.25 lacks and later releases have.
GONE = [
    "float_",
    "complex_",
    "unicode_",
    "string_",
    "Inf",
    "NaN",
    "cumproduct",
    "product",
    "alltrue",
    "sometrue",
    "asfarray",
    "mat",
]
LATER = ["concat", "astype", "permute_dims", "pow", "acos", "asin", "unstack", "matvec"]


def write_reports(folder: Path) -> None:
    for at, name in enumerate([*GONE, *LATER]):
        version = ("2.0.0", "2.0.2", "2.1.0")[at % 3] if name in GONE else ("1.25.2", "1.26.4")[at % 2]
        script = f'import numpy\n\nassert hasattr(numpy, "{name}"), "NumPy has no {name}"'
        error = f"AssertionError: NumPy has no {name}"
        text = f"# {name} is missing\n\n```python\n{script}\n```\n\n```\n{error}\n```\n\nnumpy=={version}\n"
        (folder / f"{at:02}.md").write_text(text)


def timed(*words: object) -> tuple[float, str]:
    start = time.monotonic()
    command = [sys.executable, "-m", "torchbisect", *map(str, words), "--until=releases", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return time.monotonic() - start, done.stdout


def fixed_in(verdict: dict) -> list[list[str]]:
    return [each["releases"] for each in verdict["findings"] if each["change"] == "fixed"]


def main() -> int:
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    with tempfile.TemporaryDirectory() as scratch:
        folder = next((Path(word) for word in sys.argv[1:] if word not in flags), None)
        if not folder:
            (folder := Path(scratch, "reports")).mkdir()
            write_reports(folder)
        swept, lines = timed("sweep", folder, f"--cache-dir={scratch}/swept", *flags)
        rows = [json.loads(line) for line in lines.splitlines()]
        apart = [timed("run", row["source"], f"--cache-dir={scratch}/apart", *flags) for row in rows]
    seconds, verdicts = sum(each for each, _ in apart), [json.loads(text) for _, text in apart]
    agree = sum(
        fixed_in(row["verdict"]) == fixed_in(other) for row, other in zip(rows, verdicts, strict=True)
    )
    print(f"{len(rows)} reports: {dict(Counter(row['state'] for row in rows))}; {agree} agree on the fix")
    print(f"sweep: {swept:.0f} s, {sum(len(row['verdict']['probes']) for row in rows)} probes")
    print(f"separate runs: {seconds:.0f} s, {sum(len(each['probes']) for each in verdicts)} probes")
    print(f"{swept / seconds:.2f} of the time; the target is 0.5")
    return int(agree < len(rows))


if __name__ == "__main__":
    sys.exit(main())
