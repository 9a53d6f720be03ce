# From the refractiveindex.info database (M. N. Polyanskiy, CC0 1.0): organic, poly(methyl
# methacrylate), Beadie.
REFERENCES: >-
  Poly(methyl methacrylate) at 20 °C. Beadie et al., Appl. Opt. 54, F139 (2015).
DATA:
  - type: formula 3
    wavelength_range: 0.42 1.62
    coefficients: 2.1778 6.1209e-3 2 -1.5004e-3 4 2.3678e-2 -2 -4.2137e-3 -4 7.3417e-4 -6 -4.5042e-5 -8
