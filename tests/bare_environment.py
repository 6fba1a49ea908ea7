"""A fresh environment with only the packages that an export lists. They are linked, so no index is needed."""

import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from tests.helpers import ROOT


def with_dependencies(requirements):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (package := distribution(requirement.name))
            yield from with_dependencies(package.requires or [])


def bare_python(export, *extras):
    folder = export.with_name("environment")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    listed = [line for line in (export / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    installed = {
        package.locate_file(file.parts[0])
        for package in with_dependencies([*listed, *extras])
        for file in package.files
    }
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for source in {ROOT / "tune_hmc", *installed}:
        if source.name != "..":  # the packages' scripts
            (packages / source.name).symlink_to(source)
    return folder / "bin" / "python"
