"""A library that leans on torchvision, for trying `bisect run --project`."""

import torch
from torchvision.io import read_image
from torchvision.transforms import Resize


def thumbnail(path: str, size: int) -> torch.Tensor:
    return Resize(size)(read_image(path))
