# micromamba create -f environment.yml (or conda env create), from the root of a clone.
# The libraries come from PyPI, since conda-forge's builds of XGBoost, pandas and others lag behind their releases.
name: whywhere
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .[lab]
