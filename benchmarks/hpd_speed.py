"""Time `hpd_region` against SciPy's `gaussian_kde` on the same grid, and `hpd_scan` on whole tables."""

import argparse
import timeit
from functools import partial

import numpy as np
from scipy.stats import gaussian_kde

from whywhere.hpd.region import hpd_region
from whywhere.hpd.scan import hpd_scan


def compare_densities(row_count: int, rng: np.random.Generator) -> None:
    values = rng.normal(size=row_count) + rng.choice([-4, 4], row_count)
    region = hpd_region(values)
    region_seconds = min(timeit.repeat(partial(hpd_region, values), number=1, repeat=20))
    start_time = timeit.default_timer()
    exact = gaussian_kde(values)(region.grid)
    scipy_seconds = timeit.default_timer() - start_time
    max_error = np.abs(region.density - exact).max() / exact.max()
    print("| Values | `hpd_region` | `gaussian_kde` | Speed-up | Largest gap, as a share of the peak |")
    print("|---|---|---|---|---|")
    print(
        f"| {row_count:,} | {region_seconds * 1000:.1f} ms | {scipy_seconds * 1000:,.0f} ms | "
        f"{scipy_seconds / region_seconds:,.0f}x | {max_error:.1e} |\n"
    )


def time_scans(shapes: list[tuple[int, int]], rng: np.random.Generator) -> None:
    print("| Table | `hpd_scan`, right or wrong | `hpd_scan`, losses |\n|---|---|---|")
    for row_count, column_count in shapes:
        values, loss = rng.normal(size=(column_count, row_count)).T, rng.exponential(size=row_count)
        scans = partial(hpd_scan, values, loss < 2), partial(hpd_scan, values, loss=loss)
        times = " | ".join(f"{min(timeit.repeat(scan, number=1, repeat=3)) * 1000:,.0f} ms" for scan in scans)
        print(f"| {row_count:,} x {column_count} | {times} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, default=100_000, help="values in the density comparison")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows in the larger scan")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    compare_densities(options.values, rng)
    time_scans([(5000, 15), (options.rows, 20)], rng)


if __name__ == "__main__":
    main()
