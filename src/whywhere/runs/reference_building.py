"""Writing of a study's reference.parquet."""

from pathlib import Path

from whywhere.drivers.results import Drivers
from whywhere.monitoring.reference_building import build_reference
from whywhere.repairs.results import Repair
from whywhere.runs.run_directory import REFERENCE_FILE
from whywhere.study import BaseStudy


def write_reference(study: BaseStudy, run_directory: Path) -> None:
    """Write the reference statistics of `study`, with which `check` compares new rows, to `run_directory`."""
    build_reference(
        test_rows=study.test_rows,
        all_test_rows=study._all_test_rows,
        search_rows=study.search_rows,
        findings=(study.slices, study.blind_spots),
        drivers=study.drivers if isinstance(study.drivers, Drivers) else None,
        repair=study.repair if isinstance(study.repair, Repair) else None,
        roles=study.dataset.roles,
        settings=study.settings,
    ).write(run_directory / REFERENCE_FILE)
