# From the refractiveindex.info database (M. N. Polyanskiy, CC0 1.0): main/Al2O3, Malitson-o.
REFERENCES: >-
  Sapphire, ordinary ray. Malitson and Dodge, J. Opt. Soc. Am. 62, 1405 (1972).
DATA:
  - type: formula 1
    wavelength_range: 0.20 5.0
    coefficients: 0 1.4313493 0.0726631 0.65054713 0.1193242 5.3414021 18.028251
