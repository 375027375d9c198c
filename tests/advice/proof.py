"""Applies each remedy for real, with no recording, and sets its saving beside the predicted one.

python -m tests.advice.proof [--python OTHER_RUNTIME] [--quantizer PYTHON] MODEL...

Where a remedy prints code, that code is what runs.
"""

import argparse
import collections
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support import ROOT, Build

MAIN = ROOT / "tests/runtime/programs/main.py"
UNPACKERS = (schema.BuiltinOperator.DEQUANTIZE, schema.BuiltinOperator.DENSIFY)
# Each way to run a model, and the remedies that it is there for. The first is for any.
WAYS = [
    ("remedies.serve", {}, None),
    ("remedies.serve", {"compiled": True}, "weight_cache transient_indirection"),
    ("remedies.serve", {"as_buffer": True}, "model_path"),
    ("remedies.serve", {"experimental_preserve_all_tensors": True}, "stop_preserving_tensors"),
    ("remedies.fragmenting", {}, "trim_allocator"),
    ("remedies.workers", {"count": 3, "is_shared": False}, "share_between_processes"),
]


@dataclass
class Trial:
    key: str
    is_bound: bool
    predicted: tuple
    measured: tuple

    @property
    def holds(self):
        pairs = zip(self.predicted, self.measured, strict=True)
        if self.is_bound:
            return all(measured <= predicted for predicted, measured in pairs)
        return all(
            abs(predicted - measured) <= max(0.15 * measured, 1e6) for predicted, measured in pairs
        )


def unpacked(path, output):
    """Writes the model with each DEQUANTIZE or DENSIFY of a constant replaced by its result."""
    kind = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(
        str(path), experimental_op_resolver_type=kind, experimental_preserve_all_tensors=True
    )
    interpreter.allocate_tensors()
    interpreter.invoke()
    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = Path(path).read_bytes()[buffer.offset :][: buffer.size]
            buffer.offset = buffer.size = 0
    graph, kept = model.subgraphs[0], []
    for node in graph.operators:
        code = model.operatorCodes[node.opcodeIndex]
        source = graph.tensors[node.inputs[0]]
        if (
            max(code.builtinCode, code.deprecatedBuiltinCode) in UNPACKERS
            and model.buffers[source.buffer].data is not None
        ):
            model.buffers.append(
                schema.BufferT(interpreter.get_tensor(int(node.outputs[0])).tobytes())
            )
            graph.tensors[node.outputs[0]].buffer = len(model.buffers) - 1
        else:
            kept.append(node)
    graph.operators = kept
    used = {int(tensor) for node in kept for tensor in node.inputs}
    for index, tensor in enumerate(graph.tensors):
        if index not in used and tensor.buffer:
            tensor.buffer, tensor.sparsity = 0, None
    needed = {tensor.buffer for one in model.subgraphs for tensor in one.tensors}
    model.buffers = [
        one if index in needed else schema.BufferT() for index, one in enumerate(model.buffers)
    ]
    model.metadata = None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    output.write_bytes(builder.Output())
    return output


def in_small_pages(path, output):
    """A file written at once lies in large folios, which the kernel maps whole and may split at any
    time. Runs could then not be compared."""
    with open(path, "rb") as source, output.open("wb", buffering=0) as copy:
        shutil.copyfileobj(source, copy, 4096)
    return output


class Prover:
    def __init__(self, build, folder, python=sys.executable, quantizer=None):
        self.build, self.folder, self.python, self.quantizer = (
            build,
            Path(folder),
            python,
            quantizer,
        )

    def run(self, program, arguments, python=None, env=None):
        command = [python or self.python, MAIN, program, json.dumps(arguments, default=str)]
        env = (
            os.environ
            | {"OPENBLAS_NUM_THREADS": "1", "XDG_CACHE_HOME": str(self.folder)}
            | (env or {})
        )
        result = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, check=True)
        return json.loads(result.stdout)

    def has_cpu_options(self):
        command = [self.python, "-c", "import ai_edge_litert.cpu_options"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def advise(self, program, arguments):
        output = tempfile.mkdtemp(dir=self.folder)
        self.run(
            program,
            arguments,
            env={
                "LD_PRELOAD": f"{self.build.library}:{self.build.isolation}",
                "TFMON_OUTPUT": output,
            },
        )
        return json.loads(self.build.tfmon("advise", output, "--json").stdout)["remedies"]

    def changes_for(self, remedy, model):
        """To the program's arguments. None if the remedy cannot be tried here."""
        if remedy["is_flag"]:
            return {}
        code = remedy["how"].partition("\n")[2]
        if remedy["key"] == "quantize_weights":
            if not self.quantizer:
                return None
            command = [self.quantizer, "-c", code]
            subprocess.run(command, cwd=self.folder, capture_output=True, check=True)
            return {"model": model.with_suffix(".dense-int8.tflite")}
        if remedy["key"] == "avoid_weight_copies":
            return {"model": unpacked(model, self.folder / "unpacked.tflite")}
        return {
            "weight_cache": {"code": code},
            "transient_indirection": {"code": code},
            "model_path": {"as_buffer": False},
            "without_xnnpack": {"code": code},
            "stop_preserving_tensors": {"experimental_preserve_all_tensors": False},
            "share_between_processes": {"is_shared": True},
            "newer_runtime": {},
            "smaller_input": None,
            "static_shapes": None,
        }[remedy["key"]]

    def flags_of(self, remedy):
        settings = {"TFMON_APPLY": remedy["key"], "TFMON_CACHE": str(self.folder / "weights")}
        settings |= {"LD_PRELOAD": str(self.build.library), "TFMON_RECORD": "off"}
        return settings if remedy["is_flag"] else {}

    def trials(self, model, ways=WAYS):
        model = in_small_pages(model, self.folder / Path(model).name)
        for program, options, only in ways:
            arguments = {"model": model, **options}
            if "compiled" in options and not self.has_cpu_options():
                continue
            before = self.run(program, arguments)
            # The library's own pages are no part of a flag's saving.
            idle = self.run(program, arguments, env=self.flags_of({"key": "none", "is_flag": True}))
            for remedy in self.advise(program, arguments):
                key = remedy["key"]
                changes = self.changes_for(remedy, model) if key in (only or key) else None
                if changes is None:
                    continue
                # Runtimes differ in their code, so between two only what the model adds counts.
                python, figure = (
                    (sys.executable, "growth") if key == "newer_runtime" else (None, "end")
                )
                for _ in range(2 if key == "weight_cache" else 1):
                    after = self.run(program, arguments | changes, python, self.flags_of(remedy))
                predicted = (remedy["saves_rss_bytes"], remedy["saves_anonymous_bytes"])
                base = idle if remedy["is_flag"] else before
                measured = tuple(
                    old - new for old, new in zip(base[figure], after[figure], strict=True)
                )
                yield Trial(key, remedy["at_most"], predicted, measured)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--python", default=sys.executable, help="that has the runtime to try")
    parser.add_argument("--quantizer", help="a Python that has ai-edge-quantizer")
    arguments = parser.parse_args()
    tallies = collections.defaultdict(list)
    print(
        "| Model | Remedy | RSS: predicted | measured | Anonymous: predicted | measured | |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        prover = Prover(Build.from_environment(), folder, arguments.python, arguments.quantizer)
        for model in arguments.models:
            for trial in prover.trials(model.resolve()):
                figures = [
                    f"{size / 1e6:.1f}"
                    for pair in zip(trial.predicted, trial.measured, strict=True)
                    for size in pair
                ]
                verdict = ("bound " if trial.is_bound else "") + (
                    "holds" if trial.holds else "FAILS"
                )
                print("|", " | ".join([model.stem, trial.key, *figures, verdict]), "|", flush=True)
                tallies[trial.key].append(trial.holds)
    for key, results in sorted(tallies.items()):
        print(f"{key}: {sum(results)} of {len(results)} hold")
    return 0 if all(map(all, tallies.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
