"""A process for a running trial's LOCK file.

Guild counts a run as running while that process lives, and `guild stop` signals it. The trial's
process may be on another machine, and a signal to the search would end all trials. So an idle `cat`
stands in. It dies with the search, which holds its input.
"""

import os
import subprocess


class LockProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["cat"],
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.pid = self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
