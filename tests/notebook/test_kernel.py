"""A real Jupyter kernel, registered by `python -m tfmon kernel`."""

import re
import sys
from xml.etree import ElementTree

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

CELL = """
import tfmon
with tfmon.measure() as m:
    with tfmon.scope("<b>frame</b>"):
        frame = bytearray(30_000_000)
    del frame
m
"""


def test_a_measure_displays_as_a_table_and_a_chart(build, run, tmp_path):
    env = {"PYTHONPATH": build.file("report/python"), "JUPYTER_DATA_DIR": tmp_path}
    run(sys.executable, "-m", "tfmon", "kernel", env=env, preload=[])
    specs = KernelSpecManager(kernel_dirs=[str(tmp_path / "kernels")])
    manager = KernelManager(
        kernel_name="tfmon", kernel_spec_manager=specs, transport="ipc", ip=str(tmp_path / "k")
    )
    manager.start_kernel(cwd=tmp_path)
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        client.execute_interactive(CELL.lstrip(), output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

    (shown,) = (one["content"]["data"] for one in messages if one["msg_type"] == "execute_result")
    assert re.match(r"Peak 30\.\d MB", shown["text/plain"])
    page = ElementTree.fromstring(shown["text/html"].replace("<br>", "<br/>"))
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    assert rows[1][0].endswith(":4)") and rows[1][1] == "30 MB"
    assert ["<b>frame</b>", "30 MB"] in [row[:2] for row in rows]
    assert "V0.0h" in page.find("svg/path").get("d")
