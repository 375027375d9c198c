"""`pytest --tfmon`, started with no preload."""

from xml.etree import ElementTree

import pytest

TESTS = """
    import unittest, infer, pytest
    limit, kept = pytest.mark.tfmon_limit, []

    def invokes(count, keeps):
        interpreter = infer.load({small!r})
        for _ in range(count):
            interpreter.invoke()
            kept.extend([bytearray(3000)] * keeps)

    @limit(peak="4 MiB")
    def test_over():
        infer.run(infer.load({large!r}))

    @limit(peak="1m")
    def test_small_after_large():
        kept.append(bytearray(500_000))

    def test_without_a_limit():
        kept.append(bytearray(50_000_000))

    @limit(peak=10e6)
    def test_over_after_freeing_older():
        kept.clear()
        bytearray(11_000_000)

    @limit("1M")
    def test_over_in_small_objects():
        [str(number) for number in range(50_000)]

    @limit(no_leaks=True)
    def test_leaking():
        invokes(200, True)

    @limit(no_leaks=True)
    def test_clean_after_leaking():
        invokes(200, False)

    @limit(no_leaks=True)
    def test_freeing_what_it_gathered():
        interpreter, outputs = infer.load({small!r}), []
        for _ in range(30):
            interpreter.invoke()
            outputs.append(bytearray(60_000))

    @limit(peak="lots")
    def test_bad_size(): ...

    @limit(max_peak="1M")
    def test_bad_name(): ...

    @limit(peak=1)
    def test_failing_by_itself():
        raise KeyError("its own")

    @pytest.mark.xfail(strict=True)
    @limit(peak=1)
    def test_expected():
        bytearray(1000)

    @limit(peak="1k")
    class TestInClass(unittest.TestCase):
        def test_over_its_class(self):
            bytearray(2_000_000)

        @limit(peak="3M")
        def test_with_its_own(self):
            bytearray(2_000_000)

    @limit(peak="1M")
    class TestWithFixtures(unittest.TestCase):
        def setUp(self):
            self.block = bytearray(5_000_000)
            self.addCleanup(bytearray, 5_000_000)

        def tearDown(self):
            bytearray(5_000_000)

        def test_small_after_set_up(self): ...

        def test_over_after_set_up(self):
            bytearray(2_000_000)

        @unittest.expectedFailure
        def test_expected_by_unittest(self):
            raise KeyError

    @limit(peak="1M")
    class TestAsync(unittest.IsolatedAsyncioTestCase):
        async def asyncSetUp(self):
            self.block = bytearray(5_000_000)

        async def test_small_in_a_coroutine(self): ...

        async def test_over_in_a_coroutine(self):
            bytearray(2_000_000)
"""


@pytest.fixture
def run_tests(python, write, model, tmp_path):
    write("test_app.py", TESTS.format(small=model("tiny_ops"), large=model("dense", 8)))

    def failures(*flags, preload=(), status=1):
        env = {"TFMON_OUTPUT": None, "XDG_CACHE_HOME": tmp_path / "cache", "PYTHONMALLOC": None}
        flags = ("--junitxml=results.xml", *flags)
        result = python("-m", "pytest", *flags, preload=preload, status=status, env=env)
        cases = ElementTree.parse(tmp_path / "results.xml").iter("testcase")
        failed = {
            case.get("name").removeprefix("test_"): part.text
            for case in cases
            for part in case
            if part.tag in ("failure", "error")
        }
        return failed, result.stdout

    return failures


@pytest.mark.parametrize("how", ["alone", "xdist", "preloaded"])
def test_each_test_is_held_to_its_own_limit(run_tests, library, how):
    flags = ("-n", 2) if how == "xdist" else ()
    failed, _ = run_tests("--tfmon", *flags, preload=[library] if how == "preloaded" else [])
    assert set(failed) == {
        *("over", "over_after_freeing_older", "over_in_small_objects", "over_its_class"),
        *("leaking", "bad_size", "bad_name", "failing_by_itself"),
        *("over_after_set_up", "over_in_a_coroutine"),
    }
    for expected in ("over the limit of 4,194,304", "TfLiteXNNPackDelegate", "load (infer.py:"):
        assert expected in failed["over"]
    assert "invokes (test_app.py:8)" in failed["leaking"]
    assert "'lots' is not a size" in failed["bad_size"]
    assert "its own" in failed["failing_by_itself"]


def test_without_the_flag_the_marker_warns(run_tests):
    _, output = run_tests("--strict-markers", "-k", "test_over", status=0)
    assert "tfmon_limit was not checked" in output


def test_a_program_that_calls_pytest_is_not_run_twice(python, write):
    program = write("main.py", "import pytest; print('ran'); exit(pytest.main(['--tfmon']))")
    result = python(program, preload=[], status=pytest.ExitCode.USAGE_ERROR)
    assert result.stdout == "ran\n"
    assert "tfmon run" in result.stderr


@pytest.mark.parametrize("flags", [["--tfmon"], ["-o", "addopts=--tfmon"]], ids=["flag", "addopts"])
def test_a_collection_before_a_test_skips_what_the_imports_made(python, write, tmp_path, flags):
    source = """
        import gc, os, pytest
        imported = []

        @pytest.mark.tfmon_limit(peak="1G")
        def test_it():
            made = []
            visited = {id(one) for one in gc.get_objects()}
            assert id(made) in visited and id(imported) not in visited
            assert "PYTEST_TFMON_RESTARTED" not in os.environ
    """
    env = {"XDG_CACHE_HOME": tmp_path / "cache"}
    result = python("-m", "pytest", *flags, write("test_it.py", source), preload=[], env=env)
    assert "1 passed" in result.stdout
