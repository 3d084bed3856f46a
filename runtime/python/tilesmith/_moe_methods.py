"""KernelSet's methods for mixture of experts."""

from typing import Any

from . import _moe
from ._moe import Experts, MoeCall, MoeOptions, SortedTokens
from ._running import Running
from ._tensors import Tensor
from ._tensors._arguments import for_device


class MoeMethods(Running):
    """Each `prepare_` method returns its namesake's call, to repeat or to capture in a graph."""

    def prepare_moe(
        self,
        x: Tensor,
        w1: Experts,
        w2: Experts,
        ids: Tensor,
        ids_weights: Tensor,
        *,
        expert_map: Tensor | None = None,
        **options: Any,
    ) -> MoeCall[Tensor]:
        given = x, (w1, w2), (ids, ids_weights, expert_map), MoeOptions(**options)
        return _moe.layer(self._context, *for_device(self._context, *given))

    def moe(
        self, x: Tensor, w1: Experts, w2: Experts, ids: Tensor, ids_weights: Tensor, **options: Any
    ) -> Tensor:
        """The whole layer on the current stream. MoeOptions lists the options.

        `ids` (int32) and `ids_weights` (float32) are [tokens, topk]. The option `expert_map`
        (int32) turns global ids into local ones, or into -1. AITER's `expert_mask` is no such map:
        its 0s and 1s would route every token to experts 0 and 1.
        """
        return self._run("moe", (x, w1, w2, ids, ids_weights), options)

    def prepare_moe_sort(
        self,
        ids: Tensor,
        ids_weights: Tensor,
        experts: int,
        block_size: int,
        expert_map: Tensor | None = None,
        *,
        token_count: bool = False,
    ) -> MoeCall[SortedTokens]:
        routing = for_device(self._context, ids, ids_weights, expert_map)
        return _moe.sort(self._context, routing, experts, block_size, token_count)

    def moe_sort(
        self,
        ids: Tensor,
        ids_weights: Tensor,
        experts: int,
        block_size: int,
        expert_map: Tensor | None = None,
        *,
        token_count: bool = False,
    ) -> SortedTokens:
        """Sorts the tokens into blocks of `experts` local experts.

        `expert_map` is as for `moe`, and so not AITER's `expert_mask`. With `token_count`,
        `num_valid` has the number of tokens as a second entry, like AITER's `num_valid_ids`.
        """
        given = ids, ids_weights, experts, block_size, expert_map
        return self.prepare_moe_sort(*given, token_count=token_count)()

    def prepare_moe_gate_up(
        self, x: Tensor, w1: Experts, sorted_tokens: SortedTokens, **options: Any
    ) -> MoeCall[Tensor]:
        given = for_device(self._context, x, w1, sorted_tokens, MoeOptions(**options))
        return _moe.gate_up(self._context, *given)

    def moe_gate_up(
        self, x: Tensor, w1: Experts, sorted_tokens: SortedTokens, **options: Any
    ) -> Tensor:
        """act(gate) * up, in row token * topk + slot. Unrouted rows are not written."""
        return self.prepare_moe_gate_up(x, w1, sorted_tokens, **options)()

    def prepare_moe_down(
        self, intermediate: Tensor, w2: Experts, sorted_tokens: SortedTokens, **options: Any
    ) -> MoeCall[Tensor]:
        given = for_device(self._context, intermediate, w2, sorted_tokens, MoeOptions(**options))
        return _moe.down(self._context, *given)

    def moe_down(
        self, intermediate: Tensor, w2: Experts, sorted_tokens: SortedTokens, **options: Any
    ) -> Tensor:
        """The layer's output from moe_gate_up's result. Give both the same options."""
        return self.prepare_moe_down(intermediate, w2, sorted_tokens, **options)()
