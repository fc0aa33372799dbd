# Rules for a benchmark of your own, in the format of mlperf-logging's rule files:
#   mlptools check run.log --rules rules.yaml
# `v` is a record's value and metadata; `s` is state that the snippets of this file share.
# The snippets are Python and are run, so use only rule files that you trust.

- KEY:
    NAME:  global_batch_size
    REQ:   EXACTLY_ONE
    CHECK: " is_integer(v['value']) and v['value'] > 0 "
    POST:  " s['global_batch_size'] = v['value'] "

- KEY:
    NAME:  opt_base_learning_rate
    REQ:   EXACTLY_ONE
    CHECK: " abs(v['value'] - 0.001 * s['global_batch_size'] / 256) < 1e-9 "

- KEY:
    NAME:  eval_accuracy
    REQ:   AT_LEAST_ONE
    CHECK: " 'samples_count' in v['metadata'] "
    ATLEAST_ONE_CHECK: " v['value'] >= 0.8 "
