"""Lets a test call a program's methods: a line of JSON in, and one out."""

import json
import os
import sys


def serve(program):
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(program, name)(*arguments)), flush=True)
