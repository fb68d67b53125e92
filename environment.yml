# conda env create -f environment.yml && conda activate penet
name: penet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - cxx-compiler # cloth-simulation-filter has no wheel for this Python
  # What Open3D needs, for machines where you cannot install system packages. See docs/install.md.
  - libegl
  - libgl
  - libidn2
  - libusb
  - pip:
      - -r requirements.txt
      - -e .
