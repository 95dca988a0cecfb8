"""An Inspect task with a tool, on invented sums. It knows nothing of evalsweep."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import Tool, tool


@tool
def multiply() -> Tool:
    async def execute(a: int, b: int) -> int:
        """Multiply two numbers.

        Args:
            a: The first number.
            b: The second number.
        """
        return a * b

    return execute


@task
def sums() -> Task:
    pairs = [(137 + 11 * n, 892 - 7 * n) for n in range(40)]
    samples = [Sample(f"What is {a} times {b}?", target=str(a * b)) for a, b in pairs]
    return Task(samples, solver=[use_tools(multiply()), generate()], scorer=match(numeric=True))
