# mypy: ignore-errors
"""Spares a probe Inductor's trials of the instruction sets, and the precompiling of its header.

Run as a script, it has Inductor do both and keeps the results in a folder. In a probe, the observer calls
`hooks`, which answer from those results where they apply and leave all else to Inductor. No graph and no
kernel is kept.
"""

import json
import os
import sys

# Those that the observer, the search for a pass, a shell, pytest and common imports set. None bears on g++.
HARMLESS = (
    "TORCHBISECT_",
    "TORCH_BISECT_",
    "PYTEST_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
    "KMP_",
    "TRITON_",
    "CUDA_MODULE_LOADING",
)


def hashed(*parts):
    import hashlib

    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def trial_key(isa, code):
    """Releases differ in the architectures that the trial's `#if` lists, and not in what it tries."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    lines = [line for line in code.splitlines() if not line.startswith("#if")]
    return hashed(repr((get_cpp_compiler(), isa.build_macro(), isa._arch_flags, lines)).encode())


def header_key(site, header, command):
    return hashed(repr((header, command.replace(site, ""))).encode())


def contents(site, files):
    """A hash of these files. A relative path is under site-packages."""
    texts = []
    for name in files:
        with open(os.path.join(site, name), "rb") as file:
            texts.append(file.read())
    return hashed(*texts)


def has_own_variables(given):
    """Whether the repro has changed the variables that it was given, on which the compiler may depend."""
    now = dict(os.environ)
    # Inductor writes its default there.
    if now.get("TORCHINDUCTOR_CACHE_DIR") == given["TMPDIR"] + "/torchinductor_" + given["USER"]:
        del now["TORCHINDUCTOR_CACHE_DIR"]
    names = [name for name in set(now) | set(given) if not name.startswith(HARMLESS)]
    return any(now.get(name) != given.get(name) for name in names)


def hooks(warm, site):
    """What to do to each of Inductor's modules once it is imported."""
    precompiled = {}

    def answer(owner, name, known):
        """Have `known` answer the calls of `owner.name` that it can. Its failure must not become the repro's."""
        original = getattr(owner, name)

        def wrapper(*arguments, **keywords):
            try:
                result = not has_own_variables(warm["variables"]) and known(*arguments)
            except Exception:
                result = None
            return result or original(*arguments, **keywords)

        wrapper.__dict__.update(original.__dict__)
        setattr(owner, name, wrapper)

    def passes(isa, code):
        return trial_key(isa, code) in warm["trials"]

    def header(name, command):
        key = header_key(site, name, command)
        if key not in precompiled:
            precompiled[key] = None
            with open(os.path.join(warm["folder"], key + ".json")) as file:
                made_from = json.load(file)
            # An overlay may have changed a header.
            if contents(site, made_from["files"]) == made_from["hash"]:
                precompiled[key] = os.path.join(warm["folder"], key + ".h")
        return precompiled[key]

    return {
        "torch._inductor.cpu_vec_isa": lambda module: answer(module.VecISA, "check_build", passes),
        "torch._inductor.codecache": lambda module: answer(module, "_precompile_header", header),
    }


def keep_trials(passed):
    import torch
    from torch._inductor.cpu_vec_isa import VecISA

    check_build = VecISA.check_build

    def noting(isa, code):
        key = trial_key(isa, code)
        if key in passed or check_build(isa, code):
            passed.add(key)
        return key in passed

    VecISA.check_build = noting
    # Each trial imports torch in a new process only to have its libraries loaded.
    load = "import ctypes; ctypes.CDLL(" + repr(torch._C.__file__) + ")"
    VecISA._avx_py_load = VecISA._avx_py_load.replace("import torch", load)


def keep_headers(folder, site):
    import shlex
    import shutil

    from torch._inductor import codecache

    precompile = getattr(codecache, "_precompile_header", None)

    def keeping(header, command, **options):
        # With this, g++ lists every file that it reads, the system's included.
        os.environ["SUNPRO_DEPENDENCIES"] = listing = os.path.abspath("dependencies")
        path = precompile(header, command, **options)
        del os.environ["SUNPRO_DEPENDENCIES"]
        if os.path.exists(listing) and os.path.exists(path + ".gch"):
            with open(listing) as file:
                named = set(filter(os.path.isfile, shlex.split(file.read().replace("\\\n", " "))))
            files = sorted(name.replace(site, "") for name in named)
            kept = os.path.join(folder, header_key(site, header, command))
            shutil.copyfile(path, kept + ".h")
            shutil.copyfile(path + ".gch", kept + ".h.gch")
            with open(kept + ".json", "w") as file:
                json.dump({"files": files, "hash": contents(site, files)}, file)
        return path

    if precompile:
        codecache._precompile_header = keeping


def prepare(folder, *known):
    """`known` are the trials that other releases have passed. The kernel shows that they hold for this one."""
    import torch

    site = os.path.dirname(os.path.dirname(torch.__file__)) + "/"
    passed = set(known)
    keep_trials(passed)
    keep_headers(folder, site)
    torch.compile(lambda x: x + 1)(torch.ones(64))
    with open(os.path.join(folder, "prepared.json"), "w") as file:
        json.dump({"trials": sorted(passed), "site": site}, file)


if __name__ == "__main__":
    prepare(*sys.argv[1:])
