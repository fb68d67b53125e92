# conda env create -f environment.yml && conda activate penet
name: penet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  # What Open3D needs, for machines where you cannot install system packages. See docs/install.md.
  - libegl
  - libgl
  - libidn2
  - libusb
  - pip:
      - -r requirements.txt
      - -e .
