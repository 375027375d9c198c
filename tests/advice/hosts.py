"""Programs in each API, which run by themselves or with a snippet of `tfmon advise` pasted in."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.advice.proof import in_small_pages
from tests.support import in_package

HERE = Path(__file__).parent
THREADS = 3
APIS = ["python", "python_compiled_model", "c", "c_compiled_model"]
# With these a native host passes for C++. They name InterpreterBuilder::SetNumThreads and new.
AS_CPP = {
    "c": ['-DCPP_FUNCTION="_ZN6tflite4impl18InterpreterBuilder13SetNumThreadsEi"'],
    "c_compiled_model": ['-DCPP_FUNCTION="_Znwm"', "-lstdc++"],
}
STAND_INS = {
    "tflite.h": ["tflite/c/c_api.h", "tflite/delegates/xnnpack/xnnpack_delegate.h"],
    "litert.h": [
        f"litert/c/litert_{name}.h"
        for name in (
            *("compiled_model", "environment", "model"),
            *("opaque_options", "options", "tensor_buffer"),
        )
    ],
}


def stand_in_headers(folder):
    """The compiler's flags for headers/, under the real headers' names."""
    for stand_in, names in STAND_INS.items():
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f'#include "{HERE / "headers" / stand_in}"\n')
    return [f"-I{folder}"]


def retrain(path):
    """Changes weights as a deployment to a read-only image would: with the same size and times."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 3)
        file.write(bytes(100_000))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@dataclass
class Remedy:
    """As `tfmon advise` prints it for people, with what --json says of it."""

    code: str
    text: str
    facts: dict

    def __getitem__(self, key):
        return self.facts[key]


@dataclass
class Host:
    """`runner` is the `run` fixture."""

    runner: object
    models: list
    env: dict = field(default_factory=dict)

    def __post_init__(self):
        self.cache_folder = self.runner.directory / "cache"
        self.env = {
            "CACHE_DIRECTORY": None,
            "XDG_CACHE_HOME": self.cache_folder,
            "OPENBLAS_NUM_THREADS": 1,
        } | self.env

    def command(self, remedy, **settings):
        raise NotImplementedError

    def advise(self, **settings):
        """The remedies for a run under tfmon, by their keys."""
        self.watched = self.runner(*self.command(None, **settings), env=self.env)
        return remedies_of(self.watched)

    def advise_after(self, remedy):
        code, flags = self.split(remedy)
        self.watched = self.runner(*self.command(code), env=self.env | flags)
        return remedies_of(self.watched)

    def start(self, remedy=None, **settings):
        code, flags = self.split(remedy)
        env = self.env | flags | {"TFMON_RECORD": "off"}
        preload = [self.runner.build.library] if flags else []
        return self.runner.start(*self.command(code, **settings), env=env, preload=preload)

    def split(self, remedy):
        """Gives the remedy if it is code to paste, and else the settings that apply it."""
        if remedy and remedy["is_flag"]:
            return None, {
                "TFMON_APPLY": remedy["key"],
                "TFMON_CACHE": self.cache_folder / "weights",
            }
        return remedy, {}

    def run(self, remedy=None, **settings):
        """What the program prints when nothing records it."""
        return result_of(self.start(remedy, **settings))


def result_of(started):
    started.wait()
    assert started.status == 0, started.stderr
    return json.loads(started.stdout) | {"stderr": started.stderr}


def remedies_of(run):
    listed = json.loads(run.build.tfmon("advise", run.capture, "--json").stdout)["remedies"]
    offered = run.build.tfmon("advise", run.capture).stdout.split("\nRemedies that this program")[0]
    screens = re.split(r"^\d+\. ", offered, flags=re.M)[1:]
    remedies = {}
    for facts, text in zip(listed, screens, strict=True):
        code = "".join(re.findall(r"^ {7}(.*\n)", text, flags=re.M))
        assert code == facts["how"].partition("\n")[2]
        remedies[facts["key"]] = Remedy(code, " ".join(text.split()), facts)
    return remedies


@dataclass
class PythonHost(Host):
    module: str = "ai_edge_litert.interpreter"
    python: object = sys.executable

    def command(self, remedy, **settings):
        settings = {"models": self.models, "module": self.module, "threads": THREADS} | settings
        if remedy:
            assert remedy["language"] == "python"
            settings["loads"] = remedy.code
        return [self.python, HERE / "programs/host.py", json.dumps(settings, default=str)]


@dataclass
class NativeHost(Host):
    """The snippet goes in front of the host's source, and must compile with no warning."""

    source: str = "c_api_host.c"
    library: Path | None = None
    headers: list = field(default_factory=list)  # The flags for real ones.
    flags: list = field(default_factory=list)

    def command(self, remedy, mapped=None):
        folder = self.runner.directory
        text = f'#include "{HERE / "programs" / self.source}"\n'
        if remedy:
            assert remedy["language"] == "c"
            text = f"{remedy.code}#define LOADS\n{text}"
        program = folder / f"host{abs(hash(text))}"
        if not program.exists():
            compiler = ["cc", "-xc", "-std=c11", "-O1", "-Wall", "-Wextra", "-Werror"]
            headers = self.headers or stand_in_headers(folder / "headers")
            library = [f"-L{self.library.parent}", f"-l:{self.library.name}", "-ldl"]
            library.append(f"-Wl,--enable-new-dtags,-rpath,{self.library.parent}")
            command = [*compiler, "-", *headers, *self.flags, *library, "-o", program]
            subprocess.run(command, input=text.encode(), check=True)
        return [program, self.models[0], THREADS, *([mapped] if mapped else [])]


def make_host(api, runner, model, name="model.tflite", **options):
    """One of APIS, on a copy of the model that the test may change."""
    models = [in_small_pages(model, runner.directory / name)]
    if api.startswith("python"):
        module = "compiled_model" if api == "python_compiled_model" else "interpreter"
        return PythonHost(runner, models, **{"module": f"ai_edge_litert.{module}"} | options)
    source, library = {
        "c": ("c_api_host.c", in_package("litert_lm", "liblitert-lm.so")),
        "c_compiled_model": ("compiled_model_host.c", in_package("ai_edge_litert", "libLiteRt.so")),
    }[api]
    return NativeHost(runner, models, **{"source": source, "library": library} | options)
