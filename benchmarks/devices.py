"""T and R against fmmax, for each kind of stack and lattice: `python -m benchmarks.devices`."""

from tests.devices import DEVICES, differences

ORDERS = 200, 500


def main() -> None:
    for name in DEVICES:
        worst = (f"{differences(name, orders).max():.4f} at {orders}" for orders in ORDERS)
        print(f"{name}: {', '.join(worst)} plane waves in fmmax", flush=True)


if __name__ == "__main__":
    main()
