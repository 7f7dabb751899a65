# Run `conda env create` in this folder. Snakemake is not on conda-forge, so pip brings the pins.
name: stochcal
channels: [conda-forge]
dependencies:
  - python=3.14
  - make
  - pip
  - pip:
      - -r requirements.txt
      - -e .
