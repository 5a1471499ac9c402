import os
import stat

import pytest

from thalweg.diagnose.files import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and pipes")


def test_a_private_file_stays_private(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    with replacing(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(path) as draft:
            draft.write_text("new")
        assert path.is_fifo() and reader.read() == "new"
