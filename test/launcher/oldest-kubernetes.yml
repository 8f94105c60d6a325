# The oldest Kubernetes that muster supports. `make test-oldest` installs it beside the toolchain.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-server=1.30.3
