"""A tab in the machine's own Chromium, which may load only local files and loopback pages."""

import shutil

from harness import PATIENCE
from playwright.sync_api import sync_playwright


class Browser:
    program = shutil.which("chromium") or shutil.which("chromium-browser")

    def __enter__(self):
        self._playwright = sync_playwright().start()
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        self._browser = self._playwright.chromium.launch(
            executable_path=self.program, args=[rules, "--disable-quic", "--no-proxy-server"]
        )
        tab = self._browser.new_page(viewport={"width": 1400, "height": 900})
        tab.set_default_timeout(1000 * PATIENCE)
        return tab

    def __exit__(self, *_):
        self._browser.close()
        self._playwright.stop()
