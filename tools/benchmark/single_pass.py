"""Problems of any single-pass operator, from its description.

The peer is `peer` of NAME_peer.py in this folder, or else the reference, step by step in PyTorch.
"""

import ast
import dataclasses
import importlib
import importlib.util
import math
import operator
from collections.abc import Callable
from typing import Any

import tilesmith
from tilesmith._runtime._descriptions import Description, Member

from .inputs import TORCH_TYPES, Peers, Tensor, normal, torch
from .single_pass_problem import SinglePassProblem
from .single_pass_quantised import Quantiser

OPERATORS: dict[type, Callable[..., Any]] = {ast.Add: operator.add, ast.Sub: operator.sub}
OPERATORS |= {ast.Mult: operator.mul, ast.Div: operator.truediv, ast.USub: operator.neg}


def call(name: str, first: Any, *others: Any) -> Tensor:
    x = torch().as_tensor(first, device="cuda")
    rest = [torch().as_tensor(other, device="cuda") for other in others]
    if name == "mean":
        return x.mean(-1, keepdim=True)
    if name.startswith("gelu"):
        return torch().nn.functional.gelu(x, approximate="none" if name == "gelu" else "tanh")
    name = {"min": "minimum", "max": "maximum"}.get(name, name)
    return getattr(torch().nn.functional if name == "silu" else torch(), name)(x, *rest)


def evaluate(node: ast.expr, values: dict[str, Any]) -> Any:
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](evaluate(node.left, values), evaluate(node.right, values))
    if isinstance(node, ast.UnaryOp):
        return OPERATORS[type(node.op)](evaluate(node.operand, values))
    if isinstance(node, ast.Call):
        return call(ast.unparse(node.func), *(evaluate(it, values) for it in node.args))
    return node.value if isinstance(node, ast.Constant) else values[ast.unparse(node)]


@dataclasses.dataclass(frozen=True)
class Step:
    name: str
    expression: ast.expr


def steps_of(op: Description, values: dict[str, Any]) -> list[Step]:
    steps = []
    for text in op["reference"]:
        condition, _, step = text.rpartition(":")
        choice, _, word = "".join(condition.split()).partition("=")
        name, _, expression = step.partition("=")
        if not condition or values[choice] == word:
            steps.append(Step(name.strip(), ast.parse(expression.strip(), mode="eval").body))
    return steps


def quantiser_of(problem: SinglePassProblem, result: Member) -> Quantiser | None:
    values = problem.values
    name = str(values.get(result["type"], result["type"]))
    if name in TORCH_TYPES:
        return None
    own = "static" if problem.op["quantised"].get("computes_tensor") else "tensor"
    return Quantiser(name, values["scale"], values["scale_type"], values["scale"] == own)


class SinglePassWorkload:
    flops = 0

    def __init__(self, problem: SinglePassProblem) -> None:
        self.problem, values = problem, problem.values
        self.members = [
            it for it in problem.op["members"] if "axes" in it and not it.get("of_scales")
        ]
        self.result = next(
            it for it in self.members if it["kind"] == "output" and not it.get("optional")
        )
        self.quantiser = quantiser_of(problem, self.result)
        types = {it["name"]: values.get(it["type"], it["type"]) for it in self.members}
        if self.quantiser:  # `tensors` then has the result as it is before it is quantised
            types[self.result["name"]] = values.get(
                problem.op["quantised"].get("from"), problem.dtype
            )
        self.tensors = {
            it["name"]: normal(types[it["name"]], *(values[a] for a in it["axes"]))
            for it in self.members
            if not it.get("optional") or values[it["name"]] == "1"
        }
        unquantised = self.tensors[self.result["name"]]
        self.outs: tuple[Tensor, ...] = (
            self.quantiser(unquantised) if self.quantiser else (unquantised,)
        )
        self.scalars = {
            it["name"]: values[it["name"]]
            for it in problem.op["members"]
            if it["kind"] in ("real", "choice")
        }
        if "quantised" in problem.op:
            del self.scalars["scale"]
        self.steps = steps_of(problem.op, values)
        module = f"{__package__}.{problem.op['name']}_peer"
        self.own_peer = importlib.util.find_spec(module) and importlib.import_module(module)

    def follow_reference(self, precision: Any) -> Tensor:
        values = self.problem.values | {it["name"]: 0 for it in self.members}
        for it in self.members:
            if it["name"] in self.tensors and it["kind"] != "output":
                sizes = (values[axis] if axis in it["axes"] else 1 for axis in self.result["axes"])
                values[it["name"]] = self.tensors[it["name"]].to(precision).view(*sizes)
        for step in self.steps:
            value = evaluate(step.expression, values)
            if step.name in self.tensors:
                value = value.to(self.tensors[step.name].dtype)
                if step.name == self.result["name"] and step is self.steps[-1]:
                    return value
                value = value.to(precision)
            values[step.name] = value
        return values[self.result["name"]]

    def peers(self) -> Peers:
        return {"PyTorch": lambda: self.peer}

    def peer(self) -> Any:
        return self.quantiser(self.plain_peer()) if self.quantiser else self.plain_peer()

    def plain_peer(self) -> Tensor:
        if self.own_peer:
            return self.own_peer.peer(**self.tensors, **self.scalars)
        return self.follow_reference(getattr(torch(), TORCH_TYPES[self.problem.dtype]))

    def prepare(
        self, kernels: tilesmith.KernelSet, instance: str | None, split_k: int
    ) -> tilesmith.SinglePassCall:
        if split_k > 1:
            raise tilesmith.TilesmithError("a single pass has no K", tilesmith.Status.NOT_SERVED)
        tensors = dict(self.tensors)
        required = (it for it in self.members if it["kind"] != "output" and not it.get("optional"))
        inputs = [tensors.pop(it["name"]) for it in required]
        tensors["out"] = tensors.pop(self.result["name"])
        scalars = {"scale": self.problem.values["scale"]} if "quantised" in self.problem.op else {}
        if self.quantiser:
            tensors["out"], tensors["scales"] = self.outs
            scalars |= self.quantiser.options(f"{self.result['type']}_dtype")
        prepare = getattr(kernels, f"prepare_{self.problem.op['name']}")
        call: tilesmith.SinglePassCall = prepare(
            *inputs, **tensors, **self.scalars, **scalars, instance=instance
        )
        return call

    def flaw(self, run: Callable[[], Any], roundings: int) -> str | None:
        """Why the result is wrong, if it is. The reference is first: a run updates its inputs."""
        expected = self.follow_reference(torch().float64).double()
        out = self.tensors[self.result["name"]].fill_(math.nan)
        tolerance = (torch().finfo(out.dtype).eps + 2**-20) * math.sqrt(roundings)
        if self.quantiser:
            self.outs[0].view(torch().uint8).zero_()
            results = run()
            found = self.quantiser.restored(results[0], results[-1])
            expected = self.quantiser.saturated(expected)
            tolerance += self.quantiser.tolerance
        else:
            found = run()
        error = (found[0] if isinstance(found, tuple) else found).double() - expected
        in_norm = float(error.norm() / expected.norm())
        if in_norm <= tolerance:  # false for NaN
            return None
        return f"relative error {in_norm:.2g}; allowed {tolerance:.2g}"

    @property
    def moved_bytes(self) -> int:
        passes = {it["name"]: 2 if it["kind"] == "update" else 1 for it in self.members}
        passes[self.result["name"]] = 0
        moved = [
            *((t, passes[name]) for name, t in self.tensors.items()),
            *((t, 1) for t in self.outs),
        ]
        return sum(t.numel() * t.element_size() * count for t, count in moved)
