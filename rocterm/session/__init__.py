"""The public Python API. docs/api.md lists what stays the same from one release to the next."""

from rocterm.model.capture import CaptureRequest
from rocterm.model.errors import RoctermError
from rocterm.model.frames import Window
from rocterm.session.api import Session

__all__ = ["CaptureRequest", "RoctermError", "Session", "Window"]
