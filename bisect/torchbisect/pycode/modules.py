"""What is commonly known about modules: their usual short names and who distributes them."""

import re
import sys

from packaging.utils import canonicalize_name

from torchbisect.profiles import Profiles

# Reports are about old Pythons too.
STANDARD = sys.stdlib_module_names | {"distutils", "imp", "asyncore", "cgi", "__future__"}

_DISTRIBUTIONS = {
    "PIL": "pillow",
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "attr": "attrs",
    "pkg_resources": "setuptools",
    "mpl_toolkits": "matplotlib",
    "google": "protobuf",
    "absl": "absl-py",
    "hydra": "hydra-core",
    "clip": "openai-clip",
    "open_clip": "open-clip-torch",
    "faiss": "faiss-cpu",
    "tvm": "apache-tvm",
    "pyro": "pyro-ppl",
    "OpenGL": "pyopengl",
}

_WHOLE = (
    "torch torchvision torchaudio numpy scipy timm triton onnx onnxruntime pytest cv2 transformers os "
    "sys time math "
    "random copy pickle io gc re json itertools functools collections contextlib tempfile warnings "
    "unittest typing "
    "threading multiprocessing operator logging timeit argparse dataclasses traceback psutil resource "
    "weakref inspect enum types abc PIL"
)
_FROM = {
    "torch": "nn optim autograd Tensor fx",
    "torch.nn": "Parameter Module",
    "torch.autograd": "Variable gradcheck",
    "torch.utils.data": "DataLoader Dataset TensorDataset IterableDataset",
    "torch.testing": "assert_close",
    "torch._dynamo.testing": "CompileCounter CompileCounterWithBackend EagerAndRecordGraphs rand_strided",
    "torch.fx.experimental.proxy_tensor": "make_fx",
    "torch._subclasses.fake_tensor": "FakeTensorMode",
    "torch.utils._python_dispatch": "TorchDispatchMode",
    "torch.overrides": "TorchFunctionMode",
    "omegaconf": "OmegaConf DictConfig ListConfig",
    "contextlib": "contextmanager nullcontext",
    "enum": "Enum",
    "abc": "ABC abstractmethod",
    "torchvision": "transforms models datasets tv_tensors",
    "torchvision.transforms": "v2",
    "PIL": "Image",
    "typing": "Any Callable Dict List NamedTuple Optional Sequence Tuple Union",
    "collections": "OrderedDict namedtuple defaultdict",
    "dataclasses": "dataclass",
    "functools": "partial lru_cache wraps",
    "copy": "deepcopy",
    "io": "BytesIO",
    "pathlib": "Path",
    "sys": "displayhook",
}
USUAL_IMPORTS = (
    {name: f"import {name}" for name in _WHOLE.split()}
    | {name: f"from {module} import {name}" for module, names in _FROM.items() for name in names.split()}
    | {
        "display": "from sys import displayhook as display",
        "np": "import numpy as np",
        "pd": "import pandas as pd",
        "plt": "import matplotlib.pyplot as plt",
        "th": "import torch as th",
        "dynamo": "import torch._dynamo as dynamo",
        "pytree": "import torch.utils._pytree as pytree",
        "F": "import torch.nn.functional as F",
        "TF": "import torchvision.transforms.functional as TF",
        "dist": "import torch.distributed as dist",
        "mp": "import torch.multiprocessing as mp",
        "cudnn": "import torch.backends.cudnn as cudnn",
        "tl": "import triton.language as tl",
    }
)

_LOCAL = re.compile(
    r"(?:models?|utils?|configs?|cfg|data|dataset|data_?loaders?|src|libs?|train(?:er)?|nets?|networks?"
    r"|common|core|helpers?|layers|loss(?:es)?|modules?|main|app|settings|tools|options|backbones?|project"
    r"|tests?|common_utils|(?:my|our|your|custom)_?(?:model|module|net|project|data|code|utils|ops?|ext)\w*"
    r"|(?:our|your)_\w+|\w+_(?:utils|model|config|dataset)|(?:other|another|second)_(?:file|module))"
)


def is_local(module: str) -> bool:
    """By its name, a file of the reporter's own. Installing a package of that name would be a mistake."""
    return bool(_LOCAL.fullmatch(module))


def distribution(module: str, profiles: Profiles) -> str:
    owners = (profile.name for profile in profiles.known.values() if module in profile.import_names)
    return next(owners, None) or _DISTRIBUTIONS.get(module) or canonicalize_name(module)
