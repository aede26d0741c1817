"""The name under which `Services` was first released."""

from torchbisect.services import Services as Workshop

__all__ = ["Workshop"]
