"""CPU seconds to read a report of 65 KB and of 650 KB, in ordinary and awkward shapes."""

import time

from torchbisect.report import read_text

THREAD = """\
user{n} commented 2 days ago

It works with torch 2.0.1 but fails on 2.1.0, and I expected `tensor(1.)`.

```python
import torch
x = torch.ones({n})
print(x.sum())
```

```
Traceback (most recent call last):
  File "a.py", line 3, in <module>
    print(x.sum())
RuntimeError: no sum
```

"""
# What comes first, and what is then repeated.
SHAPES = {
    "thread of many posts": ("", THREAD),
    "prose": ("", "The model trains for a while and then the loss stops moving. "),
    "one script": ("```python\nimport torch\n", "x{n} = torch.ones({n}).sum()\n"),
    "one traceback": ("```\n", '  File "/v/torch/a.py", line {n}, in f\n    return g(x)\n'),
    "package list": ("```\n", "package{n}==1.2.{n}\n"),
    "session": ("", ">>> x = {n}\n>>> x\n{n}\n"),
    "many fences": ("", "```\nx = f(x)\n```\n"),
    "versions in one sentence": ("", "torch 1.{n} works but "),
    "values in one sentence": ("", "I get 1.5, expected `{n}` "),
    "table": ("| torch | result |\n", "| 1.{n} | ok |\n"),
    "flattened traceback": ("", 'File "a.py", line {n}, in f g() '),
    "exceptions": ("", "KeyError: {n}\n\n"),
    "commands": ("```\nimport torch\ntorch.a()\n", "$ A=1 python a.py {n}\n"),
    "unclosed brackets": ("", "f(\n"),
    "unclosed blocks": ("", "if x:\n "),
    "quotes": ("", "> > > a\nb\n"),
    "one word": ("", "a"),
    "dotted digits": ("", "1."),
    "backticks": ("x", "` "),
    "spaces": ("x", " " * 4000 + "x"),
}


def seconds(opening: str, unit: str, size: int) -> float:
    text = (opening + "".join(unit.format(n=n) for n in range(size // max(1, len(unit) - 6) + 1)))[:size]
    start = time.process_time()
    read_text(text)
    return time.process_time() - start


def main() -> None:
    read_text(THREAD)
    print(f"{'shape':26} {'65 KB':>7} {'650 KB':>7} {'ratio':>6}")
    for name, (opening, unit) in SHAPES.items():
        small, large = (seconds(opening, unit, size) for size in (65_000, 650_000))
        print(f"{name:26} {small:7.2f} {large:7.2f} {large / small:6.1f}", flush=True)


if __name__ == "__main__":
    main()
