"""The metadata is in pyproject.toml, which cannot put a file at the top of site-packages."""

from setuptools import setup
from setuptools.command.build_py import build_py

# Through this, any Python process of a trial loads the integrations. Others only test a variable.
PATH_FILE = "guild_raytune.pth"


class BuildWithPathFile(build_py):
    def run(self) -> None:
        super().run()
        self.copy_file(PATH_FILE, f"{self.build_lib}/{PATH_FILE}")


setup(cmdclass={"build_py": BuildWithPathFile})
