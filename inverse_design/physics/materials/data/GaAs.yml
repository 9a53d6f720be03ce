# From the refractiveindex.info database (M. N. Polyanskiy, CC0 1.0): main/GaAs, Skauli.
REFERENCES: >-
  Gallium arsenide below its band gap, at 22 °C. Skauli et al., J. Appl. Phys. 94, 6447 (2003).
DATA:
  - type: formula 1
    wavelength_range: 0.97 17
    coefficients: 4.372514 5.466742 0.4431307 0.02429960 0.8746453 1.957522 36.9166
