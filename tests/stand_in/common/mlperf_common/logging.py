from mlperf_logging import mllog


class MLLoggerWrapper:
    def __init__(self, comm_handler):
        self.handler, self.mllogger = comm_handler, mllog.get_mllogger()
        self.mllogger.default_stack_offset = 3

    def event(self, *args, **options):
        self._through("event", *args, **options)

    def start(self, *args, **options):
        self._through("start", *args, **options)

    def end(self, *args, **options):
        self._through("end", *args, **options)

    def log_init_stop_run_start(self):
        self.end("init_stop", sync=True, stack_offset=4)
        self.start("run_start", sync=True, stack_offset=4)
        self.handler.barrier()

    def _through(self, method, *args, sync=False, **options):
        if sync:
            self.handler.barrier()
        if self.handler.global_rank() == 0:
            getattr(self.mllogger, method)(*args, **options)
