# mypy: ignore-errors
# ruff: noqa: UP032
"""Fails, with the reason as its last line, unless CUDA computes in this environment.

It is a process of its own, because starting CUDA inside the repro would change what forks can do there.
"""

import ctypes
import os


def why_not_in_torch(torch):
    if not torch.cuda.is_available():
        return "torch {} finds no usable GPU".format(torch.__version__)
    # A card that the wheel has no kernels for is still "available", so one must be run.
    total = (torch.ones(4, device="cuda") + 1).sum().item()
    return None if total == 8 else "a sum on the GPU came out wrong"


def why_not():
    try:
        import torch
    except Exception:
        # A failing import may be the very bug, and the repro cannot fall back to the CPU past it.
        code = ctypes.CDLL("libcuda.so.1").cuInit(0)
        return "the driver answers with error {}".format(code) if code else None
    return why_not_in_torch(torch)


if __name__ == "__main__":
    try:
        reason = why_not()
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
    print(reason or "", flush=True)
    os._exit(1 if reason else 0)
