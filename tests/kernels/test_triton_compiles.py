import json
import os
import subprocess
import sys

import pytest

from thalweg.rules import RULES


@pytest.mark.triton
@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_with_16_byte_loads_and_stores_and_no_atomics(capability):
    command = [sys.executable, "-m", "tests.kernels.compile_for_cards", str(capability)]
    output = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"})
    kernels = json.loads(output)
    assert sum(kernel["stores"][1] > 0 for kernel in kernels) > 2 * len(RULES)
    for kernel in kernels:
        assert kernel["atomics"] == 0, kernel
        for found, needed in (kernel["loads"], kernel["stores"]):
            assert found >= needed, kernel
