"""`python -m evalsweep` is the program, for an environment whose scripts are not on the PATH."""

import os
import sys

from ._binary import find_binary

if __name__ == "__main__":
    binary = find_binary()
    os.execv(binary, [binary, *sys.argv[1:]])
