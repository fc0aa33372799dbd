import os

import hardware

card = None  # the module that this process has acquired


def init():
    global card
    card = card or os.environ.get("HLS_MODULE_ID", "any")


_lazy_init = init


def is_available():
    return True


def is_initialized():
    return card is not None or bool(hardware.opened())


def device_count():
    return hardware.count


def get_device_name(device=None):
    init()
    return "GAUDI2"


def synchronize():  # unlike CUDA's, it takes no argument
    init()
    hardware.launch()
    hardware.wait()


def manual_seed_all(seed):
    assert 0 <= seed < 2**31
    hardware.seed_all(seed)


initial_seed, get_rng_state, set_rng_state = hardware.initial_seed, hardware.get_rng_state, hardware.set_rng_state
