"""Runs models that have the custom op of probe_op.cc."""

import contextlib
import ctypes

import infer
import loops


def run(
    library,
    model,
    invokes,
    interpreters=1,
    kept_per_invoke=0,
    keeping_invokes=0,
    kept_per_init=0,
    has_worker=False,
    application_bytes=0,
):
    sizes = map(ctypes.c_size_t, (kept_per_invoke, keeping_invokes, kept_per_init))
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL).ConfigureProbe(*sizes, has_worker)
    runtime = infer.import_runtime()
    beside = loops.allocating_thread if application_bytes else contextlib.nullcontext
    with beside(application_bytes):
        for _ in range(interpreters):
            interpreter = runtime.InterpreterWithCustomOps(
                ["RegisterProbe"],
                model_path=model,
                experimental_op_resolver_type=runtime.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            interpreter.allocate_tensors()
            infer.run(interpreter, invokes)
            del interpreter
