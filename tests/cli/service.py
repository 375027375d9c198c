"""service.py MODEL [LEAK]: invokes a model 20 times for each line on stdin, and answers each.

With LEAK, it keeps that many more bytes after every invoke.
"""

import sys

from tests.models import infer

interpreter = infer.load(sys.argv[1], builtin=True)
leak = int(sys.argv[2]) if len(sys.argv) > 2 else 0
kept = []
print("ready", flush=True)
for _ in sys.stdin:
    for _ in range(20):
        infer.run(interpreter)
        if leak:
            kept.append(bytearray(leak))
    print("done", flush=True)
