# Everything that building and testing muster needs. `make` installs it under the user's cache folder.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compiler and build tools. The sysroot sets the glibc that binaries link against.
  - gxx_impl_linux-64=15.3.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - mold=2.40.4
  # Formatters and linters. Pinning libclang13 avoids a second LLVM.
  - clang-tools=22.1.0
  - clangxx=22.1.0
  - libclang13=22.1.0
  - shellcheck=0.11.0
  # Libraries.
  - libboost-devel=1.91.0
  - openssl=3.6.5
  - nlohmann_json=3.12.0
  - yaml-cpp=0.8.0
  - libabseil=20260526.0
  - prometheus-cpp=1.3.0
  - cli11=2.7.2
  - catch2=3.16.0
  # The control plane that the demo and the end-to-end tests run.
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - etcd=3.4.16
  # What the tests install the chart, check the image and evaluate metrics with.
  - kubernetes-helm=4.2.0
  - crane=0.21.6
  - prometheus=2.34.0
