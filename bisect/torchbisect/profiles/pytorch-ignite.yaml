name: pytorch-ignite
modules: [ignite]
aliases: [ignite]
repository: https://github.com/pytorch/ignite
companion: torch
commits_may_import: [packaging]
swappable: [numpy]
inert_paths: [docker/*, conda.recipe/*, assets/*]
