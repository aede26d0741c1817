# The configuration of torchbisect. A key that is commented out has the value shown.
version: 1

# The packages whose releases are searched. A report may install these, and a few common ones such as numpy.
packages: [torch, torchvision, pytorch-ignite]

# triggers:
#   opened: true # run the script of each new issue, whoever opened it, in a container with no network
#   edited: true
#   labels: [bisect] # run when one of these is added

# automatic:
#   budget: 15m
#   per-day: 20

# commands:
#   role: triage # the least role that may comment /bisect
#   budget: 1h
