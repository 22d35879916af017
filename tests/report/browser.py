"""Open a local file in headless Chromium."""

import os
import shutil
import subprocess
from tempfile import TemporaryDirectory

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def open_page(path, *flags, zone="UTC"):
    """Return what the browser prints."""
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [BROWSER, *_FLAGS, *as_root, f"--user-data-dir={profile}", *flags, path.as_uri()]
        return subprocess.run(
            command, capture_output=True, check=True, timeout=120, env=os.environ | {"TZ": zone}
        ).stdout.decode()
