"""Open the module in the test host, with any scans given: python Testing/host [SCAN ...]"""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from host.application import Host

if __name__ == "__main__":
    host = Host()
    from GraphSegSlicer.scene import views, volumes

    from GraphSegLib.io.images import read_scan

    for path in sys.argv[1:]:
        scan = read_scan(path)
        views.showVolume(volumes.addVolume(host.scene, scan.in_space(scan.image), scan.name))
    host.widget.enter()
    host.qt.exec()
    host.widget.cleanup()
