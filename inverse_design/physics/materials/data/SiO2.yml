# From the refractiveindex.info database (M. N. Polyanskiy, CC0 1.0): main/SiO2, Malitson.
REFERENCES: >-
  Fused silica. Malitson, J. Opt. Soc. Am. 55, 1205 (1965).
DATA:
  - type: formula 1
    wavelength_range: 0.21 6.7
    coefficients: 0 0.6961663 0.0684043 0.4079426 0.1162414 0.8974794 9.896161
