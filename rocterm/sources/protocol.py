"""What every source offers. One source follows one process, on one worker thread."""

from typing import Protocol

from rocterm.model.batch import Batch


class Source(Protocol):
    def poll(self) -> Batch:
        """Returns what is new, after waiting a tenth of a second at most. The last has `status.ended`."""

    def close(self) -> Batch:
        """Lets go of the process or file, and returns whatever was still held back."""
