# From the refractiveindex.info database (M. N. Polyanskiy, CC0 1.0): main/Si3N4, Luke.
REFERENCES: >-
  Silicon nitride film. Luke et al., Opt. Lett. 40, 4823 (2015).
DATA:
  - type: formula 1
    wavelength_range: 0.310 5.504
    coefficients: 0 3.0249 0.1353406 40314 1239.842
