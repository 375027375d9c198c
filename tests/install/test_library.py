"""What libtfmon.so brings into a host, on every architecture."""

import re

from tests.install.tools import assertion_handlers, output_of

GLIBC = r"ld-linux.*|lib(c|m|dl|pthread|rt)\.so\.\d"


def intended_exports(size_t):
    """`size_t` is that type's letter in a mangled name."""
    trace = "PN3tsl8profiler7TraceMeE"
    hooks = {
        "OnTfLiteOpPrepare": "PKcii",
        "OnTfLiteSubgraphInvoke": "PKci",
        "OnTfLiteSubgraphInvokeEnd": trace,
        "OnTfLiteOpInvoke": "PKcii",
        "OnTfLiteOpInvokeEnd": trace,
        "OnTfLiteTensorAlloc": f"P12TfLiteTensor{size_t}",
        "OnTfLiteTensorDealloc": "P12TfLiteTensor",
        "OnTfLiteArenaAlloc": f"ii{size_t}",
        "OnTfLiteArenaDealloc": f"ii{size_t}",
        "PauseHeapMonitoring": "b",
        "OnTfLiteInterpreterEnd": "v",
    }
    nothrow, aligned = "RKSt9nothrow_t", "St11align_val_t"
    new = ("", nothrow, aligned, aligned + nothrow)
    delete = (*new, size_t, size_t + aligned)
    return {
        *(f"_Z{operator}{size_t}{form}" for operator in ("nw", "na") for form in new),
        *(f"_Z{operator}Pv{form}" for operator in ("dl", "da") for form in delete),
        *(f"_ZN6tflite{len(name)}{name}E{parameters}" for name, parameters in hooks.items()),
        *("malloc", "calloc", "realloc", "reallocarray", "free", "malloc_usable_size"),
        *("posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc"),
        *("mmap", "mmap64", "munmap", "mremap", "mprotect"),
        *("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"),
        *("__gmon_start__", "dlclose", "__cxa_finalize"),
        *("free_sized", "free_aligned_sized"),
        *("_exit", "_Exit", "fexecve", "execveat", "daemon"),
        *("posix_spawn", "posix_spawnp", "popen", "system"),
        *(f"exec{form}" for form in ("ve", "v", "vp", "vpe", "l", "lp", "le")),
        *("pthread_create", "__register_atfork"),
        *("setuid", "seteuid", "setreuid", "setresuid", "chroot"),
        *("tfmon_api_v1", "tfmon_measure_api_v1", "tfmon_hooks_v1"),
    }


def test_needs_only_glibc(library):
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", library))
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.fullmatch(GLIBC, name)] == []
    # Loading it slows every start. 32-bit Arm has no instruction that rounds.
    assert "libm.so.6" not in needed or "ld-linux-armhf.so.3" in needed


def test_exports_only_what_it_means_to(library):
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    is_32_bit = "ELF32" in output_of("readelf", "--file-header", library)
    assert set(symbols.split()) == intended_exports("j" if is_32_bit else "m")


def test_its_code_stays_small(library):
    """Every host maps it. The limit is for an optimised build."""
    sections = output_of("readelf", "--sections", "--wide", library)
    # The figure that size(1) calls text: what is loaded and never written.
    sizes = re.findall(r" ([0-9a-f]{6,}) [0-9a-f]{2} +A[A-Z]* ", sections)
    assert 500_000 < sum(int(size, 16) for size in sizes) < 2_000_000


def test_holds_no_reader_of_older_formats(build, library):
    assert "FindStoredTables" in output_of("nm", build.command)
    assert "FindStoredTables" not in output_of("nm", library)


def test_has_no_assertions(library):
    assert assertion_handlers(library) == []


def test_stack_is_not_executable(library):
    assert re.search(r"GNU_STACK.* RW ", output_of("readelf", "--segments", "--wide", library))
