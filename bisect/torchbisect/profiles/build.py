"""The `build` section of a profile."""

from pydantic import ConfigDict

from torchbisect.values import Value


class BuildProfile(Value):
    model_config = ConfigDict(extra="forbid")

    variables: dict[str, str] = {}
