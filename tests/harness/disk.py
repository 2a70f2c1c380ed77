import contextlib
import errno
import shutil
import subprocess


class SmallDisk:
    """A file system in memory that takes a folder's place, with what the folder held."""

    def __init__(self, path, size):
        self.path = path
        aside = path.rename(path.with_name(path.name + ".aside"))
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", path], check=True)
        shutil.copytree(aside, path, dirs_exist_ok=True)
        shutil.rmtree(aside)

    def fill(self):
        with open(self.path / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(4096))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def free(self):
        (self.path / "filler").unlink()

    def close(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)


@contextlib.contextmanager
def hung_mount(path):
    """Covers a folder with a file system whose server never answers, like NFS in an outage."""
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
        command = ["mount", "--internal-only", "-t", "fuse", "-o", options, "hung", path]
        subprocess.run(command, pass_fds=[device.fileno()], check=True)
        try:
            yield
        finally:
            subprocess.run(["umount", "--lazy", "--no-canonicalize", path], check=True)
