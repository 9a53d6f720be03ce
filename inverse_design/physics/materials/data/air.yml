REFERENCES: >-
  Taken as vacuum: n = 1.
DATA:
  - type: formula 5
    wavelength_range: 0.01 10000
    coefficients: 1
