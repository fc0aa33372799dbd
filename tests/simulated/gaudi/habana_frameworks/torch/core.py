import hardware

mark_step = hardware.launch
