"""torchtitan's own trainer and Llama 3 on CPUs: python under_torchtitan.py [noise] [ITS OPTIONS]

Its device is set to the CPU, whose memory statistics are stubbed. The tokenizer and the texts are made up.
"""

import json
import os
import random
import sys
import tempfile
import types

import tokenizers
import torch
from torch.distributed.fsdp import FSDPModule

FSDPModule.set_gradient_divide_factor = lambda module, factor: None  # gloo cannot scale a sum
torch._utils._get_available_device_type = lambda: "cpu"
vars(torch.cpu).update(
    get_device_name=lambda device: "CPU",
    get_device_properties=lambda device: types.SimpleNamespace(total_memory=1),
    memory_stats=lambda device: {},
    reset_peak_memory_stats=lambda: None,
    empty_cache=lambda: None,
    current_device=lambda: 0,
)


def write_inputs(folder):
    words = ["<s>", "</s>", *map(str, range(100))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(f"{folder}/tokenizer.json")
    with open(f"{folder}/tokenizer_config.json", "w") as file:
        json.dump({"bos_token": "<s>", "eos_token": "</s>"}, file)
    os.mkdir(f"{folder}/texts")
    with open(f"{folder}/texts/train.json", "w") as file:
        for number in range(64):
            print(json.dumps({"text": " ".join(random.Random(number).choices(words[2:], k=50))}), file=file)


write_inputs(inputs := tempfile.mkdtemp())
os.environ["HF_DATASETS_CACHE"] = inputs
options = f"""
    --model.name llama3 --model.flavor debugmodel --model.hf_assets_path {inputs} --training.dataset c4_test
    --training.dataset_path {inputs}/texts --training.seq_len 16 --training.local_batch_size 2 --training.steps 1000
    --training.max_norm 1e9 --debug.seed {os.environ["MLPTOOLS_SEED"]}
"""
is_noisy = "noise" in sys.argv
sys.argv[1:] = [*options.split(), *(each for each in sys.argv[1:] if each != "noise")]

from torchtitan import train  # noqa: E402 (it reads the device and the arguments as it is imported)


class NoisyTrainer(train.Trainer):
    def __init__(self, config):
        super().__init__(config)
        noise = random.SystemRandom().random
        if (output := self.model_parts[-1].output) is not None:
            output.register_forward_hook(lambda *call: call[2] * (1 + noise()) if self.step == 3 else None)


train.main(NoisyTrainer if is_noisy else train.Trainer)
