"""Adds the weights, the parameter files and the files that `submit` bundles to the wheel.

All other packaging configuration is in pyproject.toml.
"""

import runpy
import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithProjectFiles(build_py):
    def run(self) -> None:
        if self.editable_mode:  # An editable install reads the files from the checkout.
            return
        package_directory = Path(self.build_lib, "ctc_tool")
        # A previous build may contain stale weights.
        shutil.rmtree(package_directory, ignore_errors=True)
        super().run()
        resources = runpy.run_path("ctc_tool/utils/resources.py")
        resources["copy_project"](package_directory / "project")


setup(cmdclass={"build_py": BuildWithProjectFiles})
