"""T and R against fmmax, for each kind of stack and lattice."""

from benchmarks.markdown import print_table
from tests.devices import DEVICES, differences

ORDERS = 200, 500


def main() -> None:
    rows = ((name, *(f"{differences(name, n).max():.4f}" for n in ORDERS)) for name in DEVICES)
    heads = "Device", *(f"fmmax at {orders}" for orders in ORDERS)
    print_table("The largest difference in Tx, Rx, Ty or Ry.", heads, rows)
