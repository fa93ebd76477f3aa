"""Run every benchmark, or those named. Each prints Markdown tables; `python -m benchmarks.NAME --help` has more."""

import argparse
import compileall
import subprocess
import sys

# Each benchmark, with the shared options that it takes.
BENCHMARKS = {
    "hpd_speed": (),
    "fit_quality": ("data",),
    "driver_quality": ("data",),
    "driver_speed": (),
    "driver_latency": (),
    "slice_speed": ("peer_python",),
    "slice_quality": ("data", "peer_python"),
    "diagnosis_quality": (),
    "repair_quality": ("data", "mcgrad_python"),
    "compare_quality": ("data",),
    "check_quality": ("data", "drift_python"),
    "drift_quality": ("data", "drift_python"),
    "drift_speed": ("drift_python",),
    "report_speed": (),
    "interfaces": ("data",),
    "cluster": (),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--data", help="a directory of the real tables named in docs/performance.md")
parser.add_argument("--peer-python", help="an interpreter with erroranalysis; see peers.py")
parser.add_argument("--mcgrad-python", help="one with MCGrad; see mcgrad_peer.py")
parser.add_argument("--drift-python", help="one with alibi-detect and NannyML; see drift_peers.py")
options = vars(parser.parse_args())
if unknown := set(options["names"]) - set(BENCHMARKS):
    parser.error(f"no benchmark named {', '.join(unknown)}")
compileall.compile_dir("src", quiet=1)  # or an editable install may compile its bytecode in every timed process
for name in options["names"] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    arguments = [f"--{option.replace('_', '-')}={options[option]}" for option in BENCHMARKS[name] if options[option]]
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
