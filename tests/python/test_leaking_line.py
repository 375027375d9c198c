"""At default settings a leak's site is the line that allocated it, and not a neighbour."""

import pytest

from tests.runtime.reports import one

PROGRAM = """
    import sys, threading, infer, numpy as np
    interpreter, kept = infer.load(sys.argv[1]), []
    output = interpreter.get_output_details()[0]["index"]
    def classify():
        interpreter.invoke()
        passing = np.ones(20_000), interpreter.get_tensor(output)
        kept.append({kept})
    def serve():
        for _ in range({invokes}):
            classify()
    thread = threading.Thread(target=serve)
    thread.start(), thread.join()
"""


@pytest.mark.parametrize(
    ("kept", "invokes", "env"),
    [
        ("interpreter.get_tensor(output)", 300, {}),
        ("np.zeros(5000)", 300, {}),
        ("tuple(str(number) * 40 for number in range(40))", 3000, {}),
        ("str(len(kept)) * 40", 3000, {"PYTHONMALLOC": "malloc"}),
    ],
)
def test_the_site_leads_with_the_users_line(python, write, model, kept, invokes, env):
    program = write("app.py", PROGRAM.format(kept=kept, invokes=invokes))
    result = python(program, model("dense", 1), env=env)
    site = one(result.report["findings"], kind="leak_per_invoke")["site"]
    at = site.index("classify (app.py:7)")
    assert site[at + 1] == "serve (app.py:10)"
    assert "at classify (app.py:7)" in result.first_screen
    (first,) = (line for line in result.log.splitlines() if "Site: " in line)
    assert first.endswith("(app.py:7)")


def test_an_ops_blocks_have_the_line_of_the_invoke(python, write, model):
    program = write(
        "app.py",
        """
        import sys, infer
        interpreter = infer.load(sys.argv[1], builtin=True)
        interpreter.invoke()
        """,
    )
    sites = python(program, model("dynamic_where"), env={"TFMON_STACKS": 0}).report["call_sites"]
    in_invoke = [site["frames"] for site in sites if site["phase"] == "invoke"]
    assert in_invoke
    assert all("<module> (app.py:3)" in frames for frames in in_invoke)
