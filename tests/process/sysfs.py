"""A sysfs tree in the amdgpu driver's layout: a CPU, an MI250X die, an MI300X, and a GPU denied to us."""

NODES = "class/kfd/kfd/topology/nodes"
GPU = "simd_count {}\nsimd_per_cu 4\ngfx_target_version {}\ndrm_render_minor {}\n"
FILES = {
    f"{NODES}/0/properties": "cpu_cores_count 64\nsimd_count 0\n",
    f"{NODES}/0/gpu_id": "0\n",
    f"{NODES}/2/properties": GPU.format(440, 90010, 128),
    f"{NODES}/2/gpu_id": "11743\n",
    f"{NODES}/3/name": "",
    f"{NODES}/10/properties": GPU.format(1216, 90402, 136),
    f"{NODES}/10/gpu_id": "28851\n",
    "class/drm/renderD128/device/gpu_busy_percent": "0\n",
    "class/drm/renderD128/device/hwmon/hwmon2/power1_average": "N/A\n",
    "class/drm/renderD128/device/hwmon/hwmon2/temp1_input": "41000\n",
    "class/drm/renderD128/device/hwmon/hwmon2/temp2_input": "50000\n",
    "class/drm/renderD136/device/product_name": "AMD Instinct MI300X\n",
    "class/drm/renderD136/device/gpu_busy_percent": "87\n",
    "class/drm/renderD136/device/mem_info_vram_used": f"{3 << 30}\n",
    "class/drm/renderD136/device/mem_info_vram_total": f"{192 << 30}\n",
    "class/drm/renderD136/device/hwmon/hwmon7/power1_input": "612000000\n",
    "class/drm/renderD136/device/hwmon/hwmon7/temp2_input": "68000\n",
}


def write_sysfs(root, users=()):
    """Each of the PIDs in `users` has 3 GiB on the MI300X, and nothing on the other."""
    files = dict(FILES)
    for pid in users:
        folder = f"class/kfd/kfd/proc/{pid}"
        files |= {f"{folder}/vram_11743": "0\n", f"{folder}/vram_28851": f"{3 << 30}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
