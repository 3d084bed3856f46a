"""The module's part in C, which needs no kernel."""

import ctypes
import unittest

import torch
from test_operators import random
from tilesmith import _eager
from tilesmith._torch import _replay


class Eager(unittest.TestCase):
    def setUp(self):
        _eager.use(torch.Tensor)

    def test_calls_share_a_replay_only_if_all_but_their_addresses_is_the_same(self):
        def key(*inputs, **options):
            return _eager.describe("gemm", inputs, options, _replay._describe_other)[0]

        x = random(4, 32)[:2, :16]
        views = x, x[:1], x[None], random(4, 32)[:2, 1:17], x.contiguous(), x.view(torch.int16)
        floats = torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e8m0fnu, torch.bool
        codes = [x.view(it) for it in (*floats, torch.uint8, torch.float4_e2m1fn_x2)]
        scalars = (
            None,
            False,
            True,
            0,
            1,
            1.0,
            0.0,
            -0.0,
            2**64,
            2**65,
            "",
            "1",
            "\udc80",
            "a" * 999,
        )
        nested = [], [[]], [x, x], [[x], x], [[x, x]], ["a", "b"], ["ab", ""]
        values = *views, *codes, *floats, *scalars, *nested
        keys = [key(it) for it in values] + [key(a=it) for it in values] + [key(b=x)]
        self.assertEqual(len(set(keys)), len(keys))
        self.assertEqual(key(x, d=[x]), key(random(4, 32)[2:, 8:24], d=(x,)))
        (endless := []).append(endless)
        self.assertRaises(RecursionError, key, endless)

    def test_a_launch_gets_the_addresses_of_its_tensors(self):
        @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
        def function(context, args, stream):
            seen.extend([context, *(ctypes.c_uint64 * 3).from_address(args), stream])
            return 5

        seen, a, b = [], random(8), random(8)[3:]
        address = ctypes.cast(function, ctypes.c_void_p).value
        plan = (ctypes.c_uint64 * 10)(address, 3, 2, 0, 77, 0, 0, 1, 2, 0)
        self.assertEqual(_eager.launch(ctypes.addressof(plan), [a, b], 11, 12), 5)
        self.assertEqual(seen, [11, b.data_ptr(), 77, a.data_ptr(), 12])
