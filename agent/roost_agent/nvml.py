"""Prints the UUID and the usable memory of each GPU. It is a program, so that NVML takes none of the agent's memory."""

import sys


def main() -> None:
    try:
        import pynvml as nvml  # type: ignore[import-untyped]
    except ImportError:
        return
    try:
        nvml.nvmlInit()
    except nvml.NVMLError:  # The machine has no driver.
        return
    try:
        for handle in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())):
            memory = nvml.nvmlDeviceGetMemoryInfo(handle, nvml.nvmlMemory_v2)
            print(nvml.nvmlDeviceGetUUID(handle), memory.total - memory.reserved)  # The driver keeps some for itself.
    except nvml.NVMLError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
