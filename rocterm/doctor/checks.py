"""Looks at the node, without opening a GPU or any other process."""

import enum
import grp
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rocterm import __version__
from rocterm.att.decoder import AMD_LIBRARY, find_decoder
from rocterm.codeobj.disassembly import find_disassembler
from rocterm.codeobj.installed import rocm_libraries
from rocterm.model import units
from rocterm.model.target import Gpu
from rocterm.model.text import printable
from rocterm.process import gpus, permissions

ATT_FUNCTION = b"aqlprofile_att_create_packets\0"
PASS_DEVICES = "Start the container with `docker run --device=/dev/kfd --device=/dev/dri`."
WITHOUT_A_GPU = "`rocterm open` and `rocterm demo` need no GPU."


class Verdict(str, enum.Enum):
    OK = "ok"
    WARN = "warn"  # some feature will not work
    FAIL = "FAIL"


class Check(NamedTuple):
    verdict: Verdict
    subject: str
    found: str
    fix: str = ""


def _first_line(path: Path) -> str | None:
    try:
        return printable(path.read_bytes().partition(b"\n")[0].strip())
    except OSError:
        return None


def _join_group(device: Path) -> str:
    gid = device.stat().st_gid
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:  # the host's group, seen from a container
        return f"Start the container with `docker run --group-add={gid}`."
    return f"Run `sudo usermod -aG {group} $USER`, then log in again."


def _unusable(device: Path) -> tuple[str, str] | None:
    if not device.exists():
        return f"{device} is missing.", PASS_DEVICES
    if not os.access(device, os.R_OK | os.W_OK):
        return f"You may not open {device}.", _join_group(device)
    return None


def check_driver(sysfs: Path, dev: Path) -> Check:
    if not (sysfs / "class/kfd").exists():
        fix = f"On a node with an AMD GPU, run `sudo modprobe amdgpu`. {WITHOUT_A_GPU}"
        return Check(Verdict.FAIL, "driver", "The amdgpu driver is not loaded.", fix)
    if problem := _unusable(dev / "kfd"):
        return Check(Verdict.FAIL, "driver", *problem)
    version = _first_line(sysfs / "module/amdgpu/version")
    return Check(Verdict.OK, "driver", f"amdgpu {version}" if version else "amdgpu, the kernel's own")


def check_gpus(sysfs: Path, dev: Path) -> Iterator[Check]:
    nodes = gpus.read_nodes(sysfs)
    if not nodes and (sysfs / "class/kfd").exists():
        fix = "In Slurm, ask for one with `--gpus=1`. Otherwise `sudo dmesg | grep amdgpu` says why."
        yield Check(Verdict.FAIL, "GPU", "The driver offers you none.", fix)
    problems = [_unusable(dev / f"dri/renderD{node.render_minor}") for node in nodes]
    # A container is often given some of a node's GPUs.
    verdict = Verdict.FAIL if all(problems) else Verdict.WARN
    for node, problem in zip(nodes, problems, strict=True):
        gpu = gpus.read_gpu(node, sysfs)
        parts = gpu.gfx_target, gpu.name, gpu.vram_total and units.size(gpu.vram_total)
        found = Check(Verdict.OK, f"GPU {gpu.index}", ", ".join(map(str, filter(None, parts))))
        yield Check(verdict, found.subject, *problem) if problem else found


def find_hip() -> Path | None:
    return next(rocm_libraries("libamdhip64"), None)


def check_runtime() -> Check:
    if (hip := find_hip()) is None:
        fix = "Set ROCM_PATH, or run rocterm from the job's environment. A job with its own copy still works."
        return Check(Verdict.WARN, "runtime", "No HIP library was found.", fix)
    release = _first_line(hip.parent.parent / ".info/version")
    return Check(Verdict.OK, "runtime", f"{hip} (ROCm {release})" if release else str(hip))


def check_attaching(us: permissions.Viewer) -> Check:
    if refusal := permissions.yama_refusal(us):
        return Check(Verdict.WARN, "attaching", refusal.cause, refusal.advice)
    if us.may_ptrace_any and us.uid == 0:
        return Check(Verdict.OK, "attaching", "to any process")
    return Check(Verdict.OK, "attaching", f"to the processes of uid {us.uid} only")


def check_late_loading() -> Check:
    if platform.machine() == "x86_64":
        return Check(Verdict.OK, "tracing", "at launch, or in a running process")
    found = f"At launch only: loading into a running process needs x86-64, not {platform.machine()}."
    return Check(Verdict.WARN, "tracing", found, "Launch the job with `rocterm run -- CMD`.")


def check_aqlprofile() -> Check:
    library = next(rocm_libraries("libhsa-amd-aqlprofile64"), None)
    fix = "Install ROCm's hsa-amd-aqlprofile package. Only capturing instruction traces needs it."
    if library is None or not library.is_file():
        return Check(Verdict.WARN, "aqlprofile", "Not found.", fix)
    if ATT_FUNCTION not in library.read_bytes():
        return Check(Verdict.WARN, "aqlprofile", f"{library} is too old to capture with.", fix)
    return Check(Verdict.OK, "aqlprofile", str(library))


def check_decoder(targets: list[str]) -> Check:
    if library := find_decoder():
        return Check(Verdict.OK, "decoder", str(library))
    if others := [target for target in targets if not target.startswith("gfx9")]:
        fix = f"Install ROCm's rocprof-trace-decoder package, or give --decoder the path of {AMD_LIBRARY}."
        return Check(Verdict.WARN, "decoder", f"None reads instruction traces of {', '.join(others)}.", fix)
    return Check(Verdict.OK, "decoder", "rocterm's own, for gfx9 (MI200, MI300, MI350)")


def check_disassembler(target: str) -> Check:
    if library := find_disassembler(target):
        return Check(Verdict.OK, "disassembler", f"{library}, for {target}")
    fix = "Run `pip install --upgrade 'rocterm[isa]'`. Listings and instruction traces need it."
    return Check(Verdict.WARN, "disassembler", f"None knows {target}.", fix)


def _targets(found: list[Gpu]) -> list[str]:
    return list(dict.fromkeys(gpu.gfx_target for gpu in found if gpu.gfx_target))


def check_node(sysfs: Path = gpus.SYSFS, dev: Path = Path("/dev")) -> Iterator[Check]:
    system = f"Python {platform.python_version()}, Linux {platform.release()} {platform.machine()}"
    yield Check(Verdict.OK, "rocterm", f"{__version__}, {system}")
    yield check_driver(sysfs, dev)
    yield from check_gpus(sysfs, dev)
    yield check_runtime()
    yield check_attaching(permissions.viewer())
    yield check_late_loading()
    yield check_aqlprofile()
    targets = _targets(gpus.read_gpus(sysfs))
    yield check_decoder(targets)
    yield from map(check_disassembler, targets or ["gfx942"])
