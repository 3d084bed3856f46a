"""A call that gets a general instance says so and why, and warns once."""

import warnings

import simulated
import tilesmith
from fake_torch import tensor


class General(simulated.OnSimulator):
    @classmethod
    def setUpClass(cls):
        cls.build('gemm { dtype = "f32", tile = { 32, 32, 32 } }')

    def select(self, m=8, k=8, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call = self.kernels.prepare_gemm(tensor((m, k)), tensor((8, k)).mT, **options)
        return call.selection, caught

    def test_a_specialised_instance_is_silent(self):
        selection, caught = self.select()
        self.assertEqual((selection.general, selection.why_general, caught), (False, None, []))

    def test_each_kind_of_problem_warns_once_at_the_callers_line(self):
        selection, (warning,) = self.select(epilogue="relu")
        self.assertTrue(selection.general)
        self.assertRegex(
            selection.why_general, "epilogue=relu;.*32x32x32.*: it has another epilogue"
        )
        self.assertIs(warning.category, tilesmith.GeneralInstanceWarning)
        self.assertIn(selection.why_general, str(warning.message))
        self.assertEqual(warning.filename, __file__)
        self.assertEqual(self.select(m=9, epilogue="relu")[1], [])
        self.assertEqual(len(self.select(epilogue="silu")[1]), 1)

    def test_names_a_broken_constraint(self):
        self.assertIn("multiples of its vector width", self.select(k=7)[0].why_general)

    def test_a_call_that_names_it_is_silent(self):
        name = next(name for name in self.kernels.instances() if name.endswith("general"))
        selection, caught = self.select(instance=name)
        self.assertEqual((selection.why_general, caught), ("the call names it", []))
