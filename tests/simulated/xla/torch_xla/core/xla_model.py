import hardware

wait_device_ops = hardware.wait
