import hardware


def initialize_multiprocess(local_rank, local_world_size):
    assert not hardware.opened(), "the runtime has taken all chips already"
    hardware.calls.append(("chip", local_rank, local_world_size))
