"""One of evalscope's native benchmarks as a dataset."""

import copy
import os
import tempfile
from importlib.metadata import version
from numbers import Real
from typing import Any

from evalsweep_lines import Json, UnfitError, allowed, ascribe_sdk_calls, digest, serve


class Harness:
    def __init__(self, name: str, args: Json) -> None:
        from evalscope import TaskConfig
        from evalscope.api.model import get_model_with_task_config
        from evalscope.api.registry import get_benchmark
        from evalscope.utils.model_utils import seed_everything

        for option in ("local_path", "dataset_id"):
            if os.path.exists(args.get(option) or ""):
                allowed(args[option])
        gateway = {
            "api_url": os.environ["OPENAI_BASE_URL"],
            "api_key": os.environ["OPENAI_API_KEY"],
        }
        self._scratch = tempfile.TemporaryDirectory(prefix="evalsweep-")
        judge = {"models": [{"model_id": args.pop("judge_model", "judge"), **gateway}]}
        config = TaskConfig(
            model="tested",
            eval_type="openai_api",
            datasets=[name],
            dataset_args={name: args},
            judge=judge,
            work_dir=self._scratch.name,
            **gateway,
        )
        seed_everything(config.seed)
        self._benchmark = benchmark = get_benchmark(name, config)
        if benchmark.use_batch_scoring or not benchmark.aggregation.startswith("mean"):
            raise UnfitError(
                f"{name} scores its items together, so its figure is no mean of theirs"
            )
        self._model = get_model_with_task_config(config)
        subsets = benchmark.load_dataset()
        self._samples: dict[object, Any] = {}
        items = []
        for subset, samples in subsets.items():
            for sample in samples:
                item = f"{subset}/{sample.id}" if len(subsets) > 1 else sample.id
                self._samples[item] = sample
                given = sample.input
                texts = [given] if isinstance(given, str) else [message.text for message in given]
                items.append(
                    {
                        "id": item,
                        "hash": digest([texts, sample.target]),
                        "tags": {"subset": subset} if len(subsets) > 1 else {},
                        "question": texts[-1] if texts else "",
                        "expected": sample.target,
                        "prompt_bytes": [] if sample.tools else [len("".join(texts).encode())],
                    }
                )
        versions = {
            "evalscope": version("evalscope"),
            "task": benchmark.benchmark_meta.evaluation_version,
        }
        self.listing: Json = {"items": items, "version": versions}

    def run(self, line: Json) -> Json:
        sample = copy.deepcopy(self._samples[line["item"]])
        state = self._benchmark.run_inference(self._model, sample, self._scratch.name)
        score = self._benchmark.calculate_metrics(state).score
        if score.main_value is None:
            raise UnfitError(f"evalscope left this item unscored: {score.explanation}")
        others = {name: it for name, it in score.value.items() if name != score.main_score_name}
        return {
            "score": float(score.main_value),
            "metrics": {name: float(it) for name, it in others.items() if isinstance(it, Real)},
            "reply": state.output.completion if state.output else "",
        }


if __name__ == "__main__":
    ascribe_sdk_calls()
    serve(Harness)
